// The compensated summation. Highway compiles this file once for each instruction set.

#include <array>

#include "common/arithmetic.hpp"
#include "reduce/exact/host/fixed_size_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/two_sum_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/block_loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector error_of_product(Vector x, Vector y, [[maybe_unused]] Vector product) {
#if HWY_NATIVE_FMA
  return hn::MulSub(x, y, product);
#else
  std::array<double, lanes> left;
  std::array<double, lanes> right;
  hn::StoreU(x, Doubles(), left.data());
  hn::StoreU(y, Doubles(), right.data());
  for (int i = 0; i < lanes; ++i) left[i] = two_product(left[i], right[i]).error;
  return hn::LoadU(Doubles(), left.data());
#endif
}

/// The error of a product below 2^-968 may itself be rounded. This returns more than that can lose.
HWY_INLINE Vector underflow_margin(Vector x, Vector y, Vector product) {
  const Doubles d;
  const auto is_tiny = hn::Lt(hn::Abs(product), hn::Set(d, 0x1p-968));
  const auto is_zero = hn::Or(hn::Eq(x, hn::Zero(d)), hn::Eq(y, hn::Zero(d)));
  return hn::IfThenElseZero(hn::AndNot(is_zero, is_tiny), hn::Set(d, 0x1p-1022));
}

/// The true sum is high + low, but for errors whose magnitudes were added up in `lost`.
template <bool ProductsRound>
struct CompensatedSum {
  static HWY_INLINE CompensatedSum of(Vector x) {
    return {{x, hn::Zero(Doubles()), hn::Zero(Doubles())}};
  }
  static HWY_INLINE CompensatedSum of(Vector x, Vector y) {
    const Vector product = hn::Mul(x, y);
    if constexpr (!ProductsRound) return of(product);
    return {{product, error_of_product(x, y, product), underflow_margin(x, y, product)}};
  }

  HWY_INLINE void add(Vector x) {
    auto& [high, low, lost] = words;
    lost = hn::Add(lost, hn::Abs(add_and_get_error(low, add_and_get_error(high, x))));
  }
  HWY_INLINE void add(Vector x, Vector y) { ProductsRound ? merge(of(x, y)) : add(hn::Mul(x, y)); }
  HWY_INLINE void merge(const CompensatedSum& other) {
    auto& [high, low, lost] = words;
    const Vector first_loss = hn::Abs(add_and_get_error(low, other.words[1]));
    lost = hn::Add(lost, hn::Add(first_loss, other.words[2]));
    add(other.words[0]);
  }

  std::array<Vector, 3> words;
};

template <Dtype Type>
using SumFor = CompensatedSum<Type == Dtype::float64>;

using Total = CompensatedSum<false>;

/// The true sum lies between two upward sums' ends. This is their midpoint, with half of their
/// distance as its loss. No sum of products of floats is so small that halving it would round.
HWY_INLINE Total midpoint_of(const TileSums& upward, int output) {
  const Doubles d;
  const Vector half_upper = hn::Mul(hn::LoadU(d, &upward.words[0][output]), hn::Set(d, 0.5));
  const Vector half_lower = hn::Mul(hn::LoadU(d, &upward.words[1][output]), hn::Set(d, -0.5));
  Vector high = half_upper;
  const Vector low = add_and_get_error(high, half_lower);
  return {{high, low, hn::Sub(half_upper, half_lower)}};
}

}  // namespace

void fold(const TileSums& part, HostSummation summation, int count, bool is_first,
          TileSums& totals) {
  for (int output = 0; output < count; output += lanes) {
    if (summation == HostSummation::upward) {
      accumulate(midpoint_of(part, output), is_first, totals, output);
    } else {
      accumulate(load_sum<Total>(part, output), is_first, totals, output);
    }
  }
}

void add_compensated(const TermBlock& block, bool is_first, TileSums& sums) {
  add_block<SumFor>(block, is_first, sums);
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
