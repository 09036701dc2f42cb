#include <strideguard/detail/backend.hpp>

namespace strideguard::detail {
namespace {

/// In a build without the CUDA Toolkit, current_gpu() throws and says so.
class AbsentBackend final : public Backend {
 public:
  Device device() const override { return current_gpu(); }
  void run(const Function&, const LaunchConfig&, void**) const override { current_gpu(); }
  std::string name_of(const Function&) const override { return "unknown kernel"; }
};

}  // namespace

const Backend& cuda_backend() {
  static constexpr AbsentBackend backend;
  return backend;
}

}  // namespace strideguard::detail
