#pragma once

#include <deque>

#include <strideguard/ir/size_range.hpp>

// A range is proved on its *largest launch*, in which each variable is at its highest. The
// linearizer puts the formulas in place of that launch's scalars and grid, and the bounds allow for
// tensors that are shorter. All else that the judge asks of a launch must have one answer for the
// whole range: which tensors are contiguous, how their axes nest, and which integers are strides.
// The range is *uniform* if these rules make sure of that:
//
//   1. At most one size of a tensor varies, and it is never below 2.
//   2. That is the size of the outermost axis, which steps clear of the others, and no stride that
//      matters varies. Or else the tensor is contiguous throughout.
//   3. An integer that comes from a stride is a constant, as that stride is. Or else it is the
//      stride of a contiguous tensor throughout.
//   4. If the second case of rule 2 or 3 is needed, no layout is left to prove: every tensor is
//      contiguous, and every stride argument is that of a contiguous tensor.
//
// For example, [v, 60] with strides (64, 1) is uniform, and so is [8, v] with strides (v, 1). With
// strides (64, 1), [8, v] is not: it is contiguous just where v is 64.

namespace strideguard::ir {

class LargestLaunch {
 public:
  /// `member` is any launch of the range. Both must outlive this.
  LargestLaunch(const Launch& member, const SizeRange& range);
  LargestLaunch(const LargestLaunch&) = delete;
  LargestLaunch& operator=(const LargestLaunch&) = delete;

  /// Null unless the range is uniform.
  const Launch* get() const { return is_uniform_ ? &launch_ : nullptr; }

 private:
  std::span<const Formula> shape(std::size_t tensor) const;
  std::span<const Formula> strides(std::size_t tensor) const;
  Formula contiguous_stride(std::size_t tensor, std::size_t axis) const;
  bool add_tensor(std::size_t position);
  bool add_integer(std::size_t position);
  bool has_no_layout_to_prove() const;

  const SizeRange& range_;
  Launch launch_;
  std::deque<View> views_;
  std::vector<Argument> arguments_;
  bool has_varying_strides_ = false;
  bool is_uniform_ = true;
};

}  // namespace strideguard::ir
