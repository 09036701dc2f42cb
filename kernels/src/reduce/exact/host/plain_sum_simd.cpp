// The plain summation. Highway compiles this file once for each instruction set. It needs
// -frounding-math, without which a compiler may take one of the two sums for the negative of the
// other.

#include <array>

#include "reduce/exact/host/fixed_size_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/plain_sum_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/block_loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

/// Products are exact as doubles, so it makes no difference whether the multiply-adds are fused.
struct PlainSum {
  static HWY_INLINE PlainSum of(Vector x) { return {{x, hn::Neg(x)}}; }
  static HWY_INLINE PlainSum of(Vector x, Vector y) { return of(hn::Mul(x, y)); }

  HWY_INLINE void add(Vector x) {
    auto& [of_terms, of_negatives] = words;
    of_terms = hn::Add(of_terms, x);
    of_negatives = hn::Sub(of_negatives, x);
  }
  HWY_INLINE void add(Vector x, Vector y) {
    auto& [of_terms, of_negatives] = words;
    of_terms = hn::MulAdd(x, y, of_terms);
    of_negatives = hn::NegMulAdd(x, y, of_negatives);
  }
  HWY_INLINE void merge(const PlainSum& other) {
    words[0] = hn::Add(words[0], other.words[0]);
    words[1] = hn::Add(words[1], other.words[1]);
  }

  std::array<Vector, 2> words;
};

}  // namespace

/// A float64 block has narrower values that were widened, so one summation serves every dtype.
void add_plain(const TermBlock& block, SumsTarget target) {
  add_block<PlainSum, PlainSum>(block, target);
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
