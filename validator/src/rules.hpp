#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <strideguard/validate.hpp>

// The rules that are long enough for a file of their own.

namespace strideguard::detail {

using Findings = std::vector<Finding>;

/// Puts a fault into words: what the kernel needs, the likely cause, and what it would do.
Finding layout_finding(const View& view, const Parameter& parameter, LayoutFault fault);

/// Checks the stride or size parameter at a position.
void check_derived(const Call& call, std::size_t position, Findings& findings);

/// Reports an integer that its parameter's type cannot hold.
Finding range_finding(const Argument& argument, const Parameter& parameter);

/// Holds arguments to their declared shapes. The first use of a name sets its value.
class ShapeRule {
 public:
  explicit ShapeRule(const Call& call) : call_(call) {}

  void check_tensor(std::size_t position, const View& view, Findings& findings);
  void check_scalar(std::size_t position, Findings& findings);

 private:
  struct Binding {
    std::int64_t size;
    std::size_t position;
  };

  /// Binds a free slot. Returns whether the slot's size is this one.
  bool bind(int slot, std::int64_t size, std::size_t position);
  /// `extent` is the one that `axis` fails, or null if the rank is wrong.
  [[gnu::cold, gnu::noinline]] void report(std::size_t position, const Extent* extent, int axis,
                                           Findings& findings) const;

  const Call& call_;
  std::uint64_t bound_ = 0;
  std::array<Binding, Contract::max_shape_names> bindings_;  // Not cleared: `bound_` guards it.
};

}  // namespace strideguard::detail
