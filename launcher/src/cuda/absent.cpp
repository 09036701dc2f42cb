#include <strideguard/detail/backend.hpp>

#include "library.hpp"

namespace strideguard::detail {
namespace {

/// In a build without the CUDA Toolkit, current_gpu() throws and says so.
class AbsentBackend final : public Backend {
 public:
  Device device() const override { return current_gpu(); }
  void run(const Function&, Device, const LaunchConfig&, void**) const override { current_gpu(); }
  std::string name_of(const Function&) const override { return "unknown kernel"; }
};

}  // namespace

Library load_library(Image image) {
  current_gpu();
  return {std::move(image)};
}

Image compile(std::string_view, const CompileOptions&) {
  current_gpu();
  return {};
}

const Backend& cuda_backend() {
  static constexpr AbsentBackend backend;
  return backend;
}

}  // namespace strideguard::detail
