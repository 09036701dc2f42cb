#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include <strideguard/gpu.hpp>

#include "common/arithmetic.hpp"
#include "common/indexer.hpp"
#include "convert/element.hpp"

// The one pass over the terms of some sums, for the host and the GPU. Sums are taken in tiles whose
// rows share their x and whose columns share their y, so that each factor is decoded once a tile.

namespace strideguard::detail {

inline constexpr int sums_per_side = 16;
/// Terms are added this many at a time. It is also the width of Hopper's float8 instruction.
inline constexpr int terms_per_chunk = 32;
/// The fraction bits that the float8 tensor cores of Hopper and Ada keep as they add.
inline constexpr int float8_sum_bits = 13;

/// What the rounding model needs to know of one sum.
struct Moments {
  /// If it is inexact, its last bit is set. A later rounding of it is then that of the true sum.
  double sum;
  double magnitude;  ///< Σ|term|
  /// How far the partial sums lie from a straight line between 0 and the sum, as a root mean
  /// square. It includes √Σterm², for the orders other than the terms' own.
  double wander;
  float count;  ///< Of the terms that are not zero.
  /// How far the signs of neighbouring terms agree. It is 1 if all do, and 0.14 for random ones.
  float agreement;
};

/// A way to form the terms. Each but `exact` copies what some hardware does, to the bit.
struct TermRule {
  enum class Kind : std::uint8_t {
    exact,
    rounded_products,
    tf32_truncated,     ///< A tensor core ignores the low bits of a float32 that it is given.
    tf32_nearest_even,  ///< Libraries round the factors first, in one of these two ways.
    tf32_nearest_away,
    float8_chains,  ///< Hopper's float8 tensor cores, whose sums move to float32 after each chain.
  };

  constexpr bool is_tf32() const {
    return kind >= Kind::tf32_truncated && kind <= Kind::tf32_nearest_away;
  }

  Kind kind = Kind::exact;
  FloatFormat products{};  ///< For `rounded_products`.
  std::int64_t chain = 0;  ///< For `float8_chains`: the terms in each, a multiple of a chunk.
};

/// Where the factors of each term lie. The sums are in the order of batch, row and column.
struct TermWalk {
  /// Factor `input` of term k, given the offset of that factor of the sum's first term.
  STRIDEGUARD_HOST_DEVICE double factor(int input, std::int64_t first, std::int64_t k,
                                        const TermRule& rule) const {
    if (inputs[input] == nullptr) return 1;
    const Value value = load_value(inputs[input] + first + term(k)[input], types[input]);
    if (value.is_integer) return integer_as_double(value, {});
    if (!rule.is_tf32() || !is_finite(value.real)) return value.real;
    constexpr std::uint64_t dropped = low_bits(52 - 10);
    auto bits = std::bit_cast<std::uint64_t>(value.real);
    if (rule.kind == TermRule::Kind::tf32_nearest_away) bits += dropped / 2 + 1;
    if (rule.kind == TermRule::Kind::tf32_nearest_even) bits += dropped / 2 + (bits >> 42 & 1);
    return std::bit_cast<double>(bits & ~dropped);
  }

  /// The offset of each input's first factor.
  STRIDEGUARD_HOST_DEVICE std::array<std::int64_t, 2> first_of(std::int64_t batch, std::int64_t row,
                                                               std::int64_t column) const {
    const auto offsets = batch_offsets(batch);
    return {offsets[0] + row * rows.strides[0], offsets[1] + column * columns.strides[1]};
  }
  std::array<std::int64_t, 2> first_of(std::int64_t position) const {
    const std::int64_t line = position / columns.size;
    return first_of(line / rows.size, line % rows.size, position % columns.size);
  }

  struct Tile {
    std::int64_t batch;
    std::int64_t row;
    std::int64_t column;
  };
  constexpr std::int64_t tiles() const {
    return batches * ceil_div(rows.size, sums_per_side) * ceil_div(columns.size, sums_per_side);
  }
  constexpr Tile tile(std::int64_t index) const {
    const std::int64_t across = ceil_div(columns.size, sums_per_side);
    const std::int64_t down = ceil_div(rows.size, sums_per_side);
    return {index / across / down, index / across % down * sums_per_side,
            index % across * sums_per_side};
  }
  constexpr std::int64_t position(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return (batch * rows.size + row) * columns.size + column;
  }

  std::array<const std::byte*, 2> inputs;  ///< A null one is all ones.
  std::array<ElementType, 2> types;
  Axis<2> rows;     ///< Only x moves along it.
  Axis<2> columns;  ///< Only y moves along it.
  std::int64_t batches;
  std::int64_t count;  ///< Of the terms of each sum.
  Indexer<2, WideIndex> batch_offsets;
  Indexer<2, WideIndex> term;
};

/// Gathers the Moments of one sum, a chunk at a time. The sum is kept in two doubles.
class MomentSums {
 public:
  /// The chunk starts at term k, and has `size` terms.
  STRIDEGUARD_HOST_DEVICE void add(const double* x, const double* y, std::int64_t k, int size,
                                   const TermWalk& terms, const TermRule& rule) {
    if (rule.kind == TermRule::Kind::float8_chains) {
      add_as_float8_cores_do(x, y, size, terms);
      if ((k + size) % rule.chain != 0 && k + size < terms.count) return;
      add_term(chain_);
      chain_ = 0;
    } else if (rule.kind == TermRule::Kind::rounded_products) {
      for (int i = 0; i < size; ++i) {
        add_term(decode(encode(multiply(x[i], y[i]), rule.products), rule.products));
      }
    } else {
      MomentSums own = *this;  // No factor can alias a copy, so it stays in registers.
      for (int i = 0; i < size; ++i) own.add_term(multiply(x[i], y[i]));
      *this = own;
      const bool are_inexact = terms.types[0].part_bytes == 8 || terms.types[1].part_bytes == 8;
      for (int i = 0; are_inexact && i < size; ++i) {
        low_ += fused_multiply_add(x[i], y[i], -multiply(x[i], y[i]));
      }
    }
    agreeing_ += signs_ < 0 ? -signs_ : signs_;
    signs_ = 0;
    const double progress = static_cast<double>(k + size) / static_cast<double>(terms.count);
    const double weight = size / static_cast<double>(terms.count);
    partial_squares_ += weight * high_ * high_;
    partial_cross_ += weight * high_ * progress;
    progress_squares_ += weight * progress * progress;
  }

  STRIDEGUARD_HOST_DEVICE Moments finish() const {
    const Split total = two_sum(high_, is_finite(low_) ? low_ : 0);
    auto bits = std::bit_cast<std::uint64_t>(total.rounded);
    if (is_finite(total.error) && total.error != 0 && bits % 2 == 0) {
      bits += (total.error > 0) == (total.rounded > 0) ? 1 : -1;
    }
    const double detour =
        partial_squares_ - 2 * high_ * partial_cross_ + high_ * high_ * progress_squares_;
    const double wander = sqrt(squares_ + (detour > 0 ? detour : 0));
    // The squares of tiny float64 terms underflow, and their root is at least this.
    const double least = count_ > 0 ? magnitude_ / sqrt(static_cast<double>(count_)) : 0;
    return {std::bit_cast<double>(bits), magnitude_, wander > least ? wander : least,
            static_cast<float>(count_),
            count_ > 0 ? static_cast<float>(agreeing_) / static_cast<float>(count_) : 0};
  }

 private:
  STRIDEGUARD_HOST_DEVICE void add_term(double term) {
    const Split split = two_sum(high_, term);
    high_ = split.rounded;
    low_ += split.error;
    magnitude_ += magnitude_of(term);
    squares_ += term * term;
    const int sign = (term > 0 ? 1 : 0) - (term < 0 ? 1 : 0);
    count_ += sign & 1;
    signs_ += sign;
  }

  /// One instruction. It aligns the products and the sum so far to the largest exponent among them,
  /// truncates each, adds them, and truncates the total. A product is not normalised first.
  STRIDEGUARD_HOST_DEVICE void add_as_float8_cores_do(const double* x, const double* y, int size,
                                                      const TermWalk& terms) {
    const auto exponent = [](double value, int lowest) {
      const int own = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7FF) - 1023;
      return own < lowest ? lowest : own > 127 ? 127 : own;
    };
    int top = exponent(chain_, -126);
    for (int i = 0; i < size; ++i) {
      const int own = exponent(x[i], 1 - terms.types[0].format.bias) +
                      exponent(y[i], 1 - terms.types[1].format.bias);
      if (x[i] * y[i] != 0 && own > top) top = own;
    }
    const double to_units = power_of_two(float8_sum_bits - top);
    double units = trunc(chain_ * to_units);
    for (int i = 0; i < size; ++i) units += trunc(x[i] * y[i] * to_units);
    chain_ = std::bit_cast<double>(std::bit_cast<std::uint64_t>(units / to_units) &
                                   ~low_bits(52 - float8_sum_bits));
  }

  double high_ = 0;
  double low_ = 0;
  double magnitude_ = 0;
  double squares_ = 0;
  std::int64_t count_ = 0;
  int signs_ = 0;              ///< Their sum over this chunk.
  std::int64_t agreeing_ = 0;  ///< The sum of |that| over the chunks.
  double chain_ = 0;
  // Means over the chunks, of the partial sum and of the share of the terms that it holds.
  double partial_squares_ = 0;
  double partial_cross_ = 0;
  double progress_squares_ = 0;
};

/// Of the sum at one position.
Moments moments_at(const TermWalk& terms, const TermRule& rule, std::int64_t position);

}  // namespace strideguard::detail
