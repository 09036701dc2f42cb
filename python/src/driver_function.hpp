#pragma once

#include <dlfcn.h>

#include <atomic>

namespace strideguard::python {

// Values of CUresult.
inline constexpr int driver_success = 0;
inline constexpr int driver_not_initialized = 3;

/// A function of CUDA's driver. Until the program has loaded that, calling it gives an error.
template <class... Arguments>
class DriverFunction {
 public:
  explicit constexpr DriverFunction(const char* name) : name_(name) {}

  int operator()(Arguments... arguments) {
    if (address_ == nullptr) {
      if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
        address_ = dlsym(driver, name_);
      if (address_ == nullptr) return driver_not_initialized;
    }
    return reinterpret_cast<int (*)(Arguments...)>(address_.load())(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

}  // namespace strideguard::python
