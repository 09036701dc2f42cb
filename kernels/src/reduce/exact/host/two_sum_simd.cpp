// Highway compiles this file once for each instruction set.

#include "reduce/exact/host/two_sum_simd.hpp"

#include <algorithm>
#include <cstring>

#include "common/instruction_sets.hpp"
#include "common/words.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/two_sum_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/load_widened.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

using Precision = TilePrecision;

int lanes() { return static_cast<int>(hn::Lanes(Doubles())); }
int padded(int count) { return (count + lanes() - 1) & -lanes(); }

template <Dtype Type, class Code>
const double* widen_as(const std::byte* first, std::int64_t stride, int count, Tile& tile) {
  std::array<Code, tuning::host_tile> gathered;
  if (stride != sizeof(Code) || count != padded(count)) {
    Code* const codes = gathered.data();
    for (int i = 0; i < count; ++i) codes[i] = load<Code>(first + i * stride);
    std::fill(codes + count, codes + padded(count), 0);
    first = reinterpret_cast<const std::byte*>(codes);
    if (Type == Dtype::float64) std::memcpy(tile.data(), first, padded(count) * sizeof(Code));
  } else if (Type == Dtype::float64) {
    return reinterpret_cast<const double*>(first);
  }
  if constexpr (Type != Dtype::float64) {
    for (int i = 0; i < count; i += lanes()) {
      hn::StoreU(load_widened<Type>(first + i * sizeof(Code)), Doubles(), &tile[i]);
    }
  }
  return tile.data();
}

const double* widen(const std::byte* first, std::int64_t stride, Dtype dtype, int count,
                    Tile& tile) {
  switch (dtype) {
    case Dtype::float16:
      return widen_as<Dtype::float16, std::uint16_t>(first, stride, count, tile);
    case Dtype::bfloat16:
      return widen_as<Dtype::bfloat16, std::uint16_t>(first, stride, count, tile);
    case Dtype::float32:
      return widen_as<Dtype::float32, float>(first, stride, count, tile);
    default:
      return widen_as<Dtype::float64, double>(first, stride, count, tile);
  }
}

void clear(TileSums& sums, int count) {
  for (Tile* tile : {&sums.high, &sums.low, &sums.lost})
    std::fill_n(tile->data(), padded(count), 0);
}

/// TwoSum: adds to the sums at `at`, and returns what rounding lost.
template <class D>
HWY_INLINE hn::Vec<D> add_to(D d, double* at, hn::Vec<D> term) {
  const auto before = hn::LoadU(d, at);
  const auto sum = hn::Add(before, term);
  const auto term_kept = hn::Sub(sum, before);
  hn::StoreU(sum, d, at);
  return hn::Add(hn::Sub(before, hn::Sub(sum, term_kept)), hn::Sub(term, term_kept));
}

template <class D>
HWY_INLINE void add_loss(D d, TileSums& sums, int i, hn::Vec<D> loss) {
  hn::StoreU(hn::Add(hn::LoadU(d, &sums.lost[i]), loss), d, &sums.lost[i]);
}

/// Returns the magnitude of what is lost.
template <Precision How, class D>
HWY_INLINE hn::Vec<D> add_term(D d, TileSums& sums, int i, hn::Vec<D> term) {
  const auto error = add_to(d, &sums.high[i], term);
  return hn::Abs(How == Precision::one_word ? error : add_to(d, &sums.low[i], error));
}

HWY_INLINE hn::Vec<Doubles> error_of_products(const double* x, const double* y) {
  const Doubles d;
#if HWY_NATIVE_FMA
  const auto left = hn::LoadU(d, x);
  const auto right = hn::LoadU(d, y);
  return hn::MulSub(left, right, hn::Mul(left, right));
#else
  std::array<double, hn::MaxLanes(d)> errors{};
  for (int i = 0; i < lanes(); ++i) errors[i] = two_product(x[i], y[i]).error;
  return hn::LoadU(d, errors.data());
#endif
}

template <Precision How>
void add_products(TileSums& sums, const double* x, const double* y, int count) {
  const Doubles d;
  for (int i = 0; i < count; i += lanes()) {
    const auto left = hn::LoadU(d, x + i);
    const auto right = hn::LoadU(d, y + i);
    const auto product = hn::Mul(left, right);
    auto loss = add_term<How>(d, sums, i, product);
    if constexpr (How == Precision::rounded_products) {
      loss = hn::Add(loss, hn::Abs(add_to(d, &sums.low[i], error_of_products(x + i, y + i))));
      // The error of a product below 2^-968 may itself be rounded, by less than this.
      const auto margin = hn::Set(d, 0x1p-1022);
      const auto is_tiny = hn::Lt(hn::Abs(product), hn::Set(d, 0x1p-968));
      const auto is_zero = hn::Or(hn::Eq(left, hn::Zero(d)), hn::Eq(right, hn::Zero(d)));
      loss = hn::Add(loss, hn::IfThenElseZero(hn::AndNot(is_zero, is_tiny), margin));
    }
    add_loss(d, sums, i, loss);
  }
}

template <Precision How>
void add_terms(TileSums& sums, const double* x, int count) {
  const Doubles d;
  for (int i = 0; i < count; i += lanes()) {
    add_loss(d, sums, i, add_term<How>(d, sums, i, hn::LoadU(d, x + i)));
  }
}

void add(TileSums& sums, const double* x, const double* y, int count, Precision precision) {
  if (precision == Precision::one_word) {
    return y != nullptr ? add_products<Precision::one_word>(sums, x, y, count)
                        : add_terms<Precision::one_word>(sums, x, count);
  }
  if (y == nullptr) return add_terms<Precision::two_words>(sums, x, count);
  precision == Precision::two_words ? add_products<Precision::two_words>(sums, x, y, count)
                                    : add_products<Precision::rounded_products>(sums, x, y, count);
}

template <Precision How, class D>
void fold_half(D d, TileSums& sums, int half) {
  for (int i = 0; i < half; i += static_cast<int>(hn::Lanes(d))) {
    auto loss = add_term<How>(d, sums, i, hn::LoadU(d, &sums.high[half + i]));
    if constexpr (How != Precision::one_word) {
      loss = hn::Add(loss, hn::Abs(add_to(d, &sums.low[i], hn::LoadU(d, &sums.low[half + i]))));
    }
    add_loss(d, sums, i, hn::Add(loss, hn::LoadU(d, &sums.lost[half + i])));
  }
}

template <Precision How>
void fold_as(TileSums& sums, int count) {
  int half = count / 2;
  for (; half >= lanes(); half /= 2) fold_half<How>(Doubles(), sums, half);
  for (; half > 0; half /= 2) fold_half<How>(hn::CappedTag<double, 1>(), sums, half);
}

void fold(TileSums& sums, int count, Precision precision) {
  precision == Precision::one_word ? fold_as<Precision::one_word>(sums, count)
                                   : fold_as<Precision::two_words>(sums, count);
}

[[maybe_unused]] TileKernels kernels() {
  return {hwy::TargetName(HWY_TARGET), widen, clear, add, fold};
}

}  // namespace
}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strideguard::detail {

std::span<const TileKernels> tile_kernels() {
  static const auto& usable = STRIDEGUARD_MAKE_USABLE(kernels);
  return usable;
}

}  // namespace strideguard::detail
#endif
