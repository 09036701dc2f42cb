#include <strideguard/copy.hpp>
#include <strideguard/detail/backend.hpp>

namespace strideguard::detail {

const LaunchLimits& Backend::limits(const Function&, Device) const {
  static constexpr LaunchLimits of_every_gpu;
  return of_every_gpu;
}

void Backend::copy(Device device, const View& destination, const View& source,
                   Stream stream) const {
  copy_on(device, destination, source, stream);
}

}  // namespace strideguard::detail
