#pragma once

#include <fstream>
#include <sstream>

#include <strideguard/ir/binary.hpp>
#include <strideguard/strideguard.hpp>

// A backend for a machine with no GPU. It has the PTX that is in the test's own program, as a GPU's
// kernel has, and runs a function of the host in the kernel's place.

namespace strideguard::testing {

inline const std::string& own_program() {
  static const std::string bytes =
      (std::ostringstream() << std::ifstream("/proc/self/exe").rdbuf()).str();
  return bytes;
}

class StandIn final : public detail::Backend {
 public:
  /// The kernel is the one of this name in the program.
  explicit StandIn(std::string name) : name_(std::move(name)) {
    const ir::PtxEntry entry = ir::index_binary(own_program()).entries.at(0);
    const std::vector<std::string> symbols = ir::kernels_in(entry.text());
    source = {symbols[ir::choose_kernel(symbols, name_)], entry.architecture, nullptr,
              "/proc/self/exe"};
  }

  /// `twin` does on the host what the whole grid would. Null does nothing.
  template <class... Ps>
  Target<Ps...> target(void (*twin)(Ps...)) const {
    return Target<Ps...>({this, twin != nullptr ? reinterpret_cast<const void*>(twin) : this,
                          twin != nullptr ? &detail::call_host_function<Ps...> : nullptr});
  }

  Device device() const override { return Device::host(); }
  void run(const detail::Function& function, Device, const LaunchConfig&,
           void** values) const override {
    ++runs;
    if (function.call != nullptr) function.call(function.address, values);
  }
  std::string name_of(const detail::Function&) const override { return name_; }
  std::uint64_t code_serial(const detail::Function&, Device) const override { return serial_; }
  detail::CodeSource code_source(const detail::Function&, Device) const override { return source; }

  detail::CodeSource source;
  mutable int runs = 0;

 private:
  std::string name_;
  std::uint64_t serial_ = detail::next_serial();
};

}  // namespace strideguard::testing
