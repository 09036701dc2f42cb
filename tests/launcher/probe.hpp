#pragma once

#include <functional>

#include <strideguard/target.hpp>

namespace strideguard::testing {

/// Watches, and can break, the steps of another target's backend. It must outlive target().
template <class... Ps>
class Probe final : public detail::Adapter {
 public:
  explicit Probe(const Target<Ps...>& inner) : Adapter(inner.function) {}

  Target<Ps...> target() const { return Target<Ps...>(function()); }

  void run(const detail::Function& function, Device device, const LaunchConfig& config,
           void** values) const override {
    before_run(config);
    Adapter::run(function, device, config, values);
  }
  void copy(Device device, const View& destination, const View& source,
            Stream stream) const override {
    before_copy(stream);
    Adapter::copy(device, destination, source, stream);
  }
  void copy_changes(Device device, const View& destination, const View& source,
                    const View& baseline, Stream stream) const override {
    before_copy(stream);
    Adapter::copy_changes(device, destination, source, baseline, stream);
  }
  bool is_capturing(Stream) const override { return capturing; }

  std::function<void(const LaunchConfig&)> before_run = [](const LaunchConfig&) {};
  std::function<void(Stream)> before_copy = [](Stream) {};
  bool capturing = false;
};

}  // namespace strideguard::testing
