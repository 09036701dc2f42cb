#include "reduce/exact/host/dense_pass.hpp"

#include <array>
#include <cfenv>

namespace strideguard::detail {
namespace {

/// Out of line and free of arithmetic, so that a compiler has none to move across the changes.
[[gnu::noinline]] UpwardSums sum_upwards(const UpwardKernels& kernels, const std::byte* x,
                                         const std::byte* y, Dtype dtype, int count) {
  std::fesetround(FE_UPWARD);
  const UpwardSums sums = kernels.sum(x, y, dtype, count);
  std::fesetround(FE_TONEAREST);
  return sums;
}

/// An emulator such as Valgrind may round to nearest whatever the mode.
bool can_round_upwards() {
  static const bool can = [] {
    const std::array terms{1.0F, 0x1p-40F};
    const auto* const bytes = reinterpret_cast<const std::byte*>(terms.data());
    return sum_upwards(upward_kernels().front(), bytes, bytes, Dtype::float32, 2).of_terms > 1;
  }();
  return can;
}

}  // namespace

DensePass::DensePass(const Reduction& reduction, const UpwardKernels& kernels)
    : kernels_(kernels),
      dtype_(reduction.input_dtypes[Reduction::x]),
      is_usable_(!reduction.is_mixed() && dtype_ != Dtype::float64 &&
                 reduction.value_dtype != Dtype::float64 && can_round_upwards()) {}

OffsetInterval DensePass::enclose(const std::byte* x, const std::byte* y, int count) const {
  const auto [upper, negated_lower] = sum_upwards(kernels_, x, y, dtype_, count);
  return {upper, {-add_up(upper, negated_lower), 0}};
}

}  // namespace strideguard::detail
