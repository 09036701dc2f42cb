// The compensated summation. Highway compiles this file once for each instruction set. It needs
// -frounding-math, without which a compiler may take a difference for the negative of its reverse.

#include <array>
#include <cmath>

#include "reduce/exact/host/fixed_size_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/compensated_sum_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/block_loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

/// x * y + z with one rounding. Without an instruction for that, it is slow if `ProductsRound`.
template <bool ProductsRound>
HWY_INLINE Vector multiply_add(Vector x, Vector y, Vector z) {
  if constexpr (HWY_NATIVE_FMA || !ProductsRound) {
    return hn::MulAdd(x, y, z);
  } else {
    std::array<std::array<double, lanes>, 3> values;
    hn::StoreU(x, Doubles(), values[0].data());
    hn::StoreU(y, Doubles(), values[1].data());
    hn::StoreU(z, Doubles(), values[2].data());
    for (int i = 0; i < lanes; ++i)
      values[2][i] = std::fma(values[0][i], values[1][i], values[2][i]);
    return hn::LoadU(Doubles(), values[2].data());
  }
}

/// A sum, and bounds on its error from both sides: sum - below <= the true sum <= sum + above.
///
/// When a term t takes the sum from a to s, the error is (a + (k - s)) + (t - k), for any number k.
/// That expression and its negative are both worked out rounding upwards, so each gives a bound.
/// With k = s - a, as in Knuth's TwoSum, the large parts cancel exactly, and the bounds are close.
template <bool ProductsRound>
struct CompensatedSum {
  static HWY_INLINE CompensatedSum of(Vector x) {
    return {{hn::Zero(Doubles()), hn::Zero(Doubles()), x}};
  }
  static HWY_INLINE CompensatedSum of(Vector x, Vector y) {
    const Vector product = hn::Mul(x, y);
    if constexpr (!ProductsRound) return of(product);
    return {{multiply_add<true>(x, y, hn::Neg(product)), multiply_add<true>(hn::Neg(x), y, product),
             product}};
  }

  HWY_INLINE void add(Vector x) { add_term<false>(x, x, hn::Set(Doubles(), 1.0)); }
  HWY_INLINE void add(Vector x, Vector y) { add_term<ProductsRound>(hn::Mul(x, y), x, y); }
  HWY_INLINE void merge(const CompensatedSum& other) {
    words[0] = hn::Add(words[0], other.words[0]);
    words[1] = hn::Add(words[1], other.words[1]);
    add(other.words[2]);
  }

  /// The term is x * y. The sum takes it `rounded`, since a fused addition that cancels would leave
  /// low bits in the sum that `kept` has no room for, and the bounds would be far apart.
  template <bool Rounds>
  HWY_INLINE void add_term(Vector rounded, Vector x, Vector y) {
    auto& [above, below, sum] = words;
    const Vector before = sum;
    sum = hn::Add(before, rounded);
    const Vector kept = hn::Sub(sum, before);
    above = hn::Add(above, hn::Add(hn::Add(hn::Sub(kept, sum), before),
                                   multiply_add<Rounds>(x, y, hn::Neg(kept))));
    below = hn::Add(below, hn::Add(hn::Sub(hn::Sub(sum, kept), before),
                                   multiply_add<Rounds>(hn::Neg(x), y, kept)));
  }

  std::array<Vector, 3> words;
};

using Total = CompensatedSum<false>;

/// Plain sums as compensated ones, whose sum is the upper end.
HWY_INLINE Total load_plain(const TileSums& sums, int output) {
  const Vector upper = hn::LoadU(Doubles(), &sums.words[0][output]);
  const Vector negated_lower = hn::LoadU(Doubles(), &sums.words[1][output]);
  return {{hn::Zero(Doubles()), hn::Add(upper, negated_lower), upper}};
}

}  // namespace

void fold(const TileSums& part, HostSummation summation, int count, bool is_first,
          TileSums& totals) {
  for (int output = 0; output < count; output += lanes) {
    accumulate(summation == HostSummation::plain ? load_plain(part, output)
                                                 : load_sum<Total>(part, output),
               {totals, 0, is_first}, output);
  }
}

void add_compensated(const TermBlock& block, SumsTarget target) {
  add_block<CompensatedSum<false>, CompensatedSum<true>>(block, target);
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
