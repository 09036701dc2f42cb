#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>

#include <strideguard/detail/driver.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/gpu.hpp>

namespace strideguard::detail {
namespace {

/// The driver of CUDA 12.4 is the first that lists a module's kernels and their parameters.
constexpr int oldest_driver = 12040;

/// A function of the driver's library, which is looked up once. It has no guarded initialiser,
/// since a child that is forked during the look-up would wait on that for ever.
template <class... Arguments>
class DriverCall {
 public:
  explicit constexpr DriverCall(const char* name) : name_(name) {}

  int operator()(Arguments... arguments) {
    if (address_ == nullptr) {
      void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
      void* const found = driver != nullptr ? dlsym(driver, name_) : nullptr;
      address_ = found != nullptr ? reinterpret_cast<Pointer>(found) : absent;
    }
    return address_.load()(arguments...);
  }

 private:
  using Pointer = int (*)(Arguments...);

  static int absent(Arguments...) { return 3; }  // CUDA_ERROR_NOT_INITIALIZED

  const char* name_;
  std::atomic<Pointer> address_ = nullptr;
};

std::string version_text(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

}  // namespace

int driver_version() {
  static constinit DriverCall<int*> ask("cuDriverGetVersion");
  int version = 0;
  return ask(&version) == 0 ? version : 0;
}

// A driver runs every runtime of its own major version.
int needed_driver(int runtime) { return std::max(oldest_driver, runtime / 1000 * 1000); }

std::string driver_problem(int driver, int runtime) {
  if (driver == 0) return "This machine has no NVIDIA driver.";
  const int needed = needed_driver(runtime);
  if (driver >= needed) return "";
  return concat("NVIDIA's driver is for CUDA ", version_text(driver),
                ", and this build of strideguard needs one for CUDA ", version_text(needed),
                " or later. Update the driver",
                driver >= oldest_driver
                    ? concat(", or build strideguard with CUDA ", driver / 1000, ".")
                    : ".");
}

void throw_no_gpu(int code) {
  throw CudaError(code, concat("There is no usable GPU. ", gpu_problem(),
                               " To run a function on the host, pass sg::host(function)."));
}

Location ask_driver_for_location(const View& view) {
  // The values of CUpointer_attribute and CUmemorytype, since this file is built without CUDA too.
  enum Attribute : int {  // NOLINT(performance-enum-size): the driver reads them as ints.
    memory_type = 2,
    is_managed = 8,
    device_ordinal = 9,
    is_legacy_ipc_capable = 10,
    range_start = 11,
    range_size = 12
  };
  constexpr unsigned device_memory = 2;

  if (view.data() == nullptr) return {view.on(Device::host())};
  unsigned type = 0;
  int ordinal = 0;
  unsigned managed = 0;
  unsigned from_cuda_malloc = 0;
  const void* begin = nullptr;
  std::int64_t bytes = 0;
  std::array keys{memory_type,           device_ordinal, is_managed,
                  is_legacy_ipc_capable, range_start,    range_size};
  std::array<void*, keys.size()> values{
      &type, &ordinal, &managed, &from_cuda_malloc, static_cast<void*>(&begin), &bytes};
  static constinit DriverCall<unsigned, Attribute*, void**, std::uintptr_t> ask(
      "cuPointerGetAttributes");
  if (const int status = ask(keys.size(), keys.data(), values.data(), view.address()))
    return {view.on(Device::host()), status};

  if (managed != 0) return {view.on(Device::managed())};
  if (type != device_memory) return {view.on(Device::host())};
  const View on_gpu = view.on(Device::cuda(ordinal));
  // Other allocators can join several mappings into one tensor, so their ranges prove nothing.
  if (from_cuda_malloc == 0 || view.storage()) return {on_gpu};
  return {on_gpu.within({begin, bytes})};
}

}  // namespace strideguard::detail
