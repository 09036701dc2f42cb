#include <strideguard/detail/backend.hpp>

namespace strideguard::detail {
namespace {

class HostBackend final : public Backend {
 public:
  Device device() const override { return Device::host(); }

  void run(const Function& function, Device, const LaunchConfig&, void** values) const override {
    function.call(function.address, values);
  }

  std::string name_of(const Function&) const override { return "host function"; }
};

}  // namespace

const Backend& host_backend() {
  static constexpr HostBackend backend;
  return backend;
}

}  // namespace strideguard::detail
