#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <strideguard/launch_config.hpp>
#include <strideguard/validate.hpp>

// Where the typed front of the launcher ends and the one compiled routine begins.

namespace strideguard::detail {

class Backend;

/// A kernel without its type.
struct Function {
  const Backend* backend = nullptr;
  const void* address = nullptr;
  /// Calls a host function, given the address of each parameter's value.
  void (*call)(const void* address, void** values) = nullptr;
  std::string_view name{};  ///< If empty, the backend is asked.
};

/// Where kernels run. Staging follows from the device.
class Backend {
 public:
  virtual Device device() const = 0;
  virtual void run(const Function& function, const LaunchConfig& config, void** values) const = 0;
  virtual std::string name_of(const Function& function) const = 0;

 protected:
  ~Backend() = default;  // Trivial, so that a static destructor can still launch.
};

const Backend& cuda_backend();
const Backend& host_backend();

/// Validates, repairs, launches and writes back. `values` has the address of each parameter's
/// value: strides, sizes and the pointers of copies are stored there.
void launch(const Function& function, const Call& call, const LaunchConfig& config, void** values);

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config);

}  // namespace strideguard::detail
