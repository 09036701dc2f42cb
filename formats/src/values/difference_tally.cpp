#include "values/difference_tally.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "values/numbers.hpp"

namespace strideguard::detail {
namespace {

using FloatBlock = std::array<float, DifferenceTally::block>;

bool fits_float(Dtype dtype) { return info(dtype).size <= 2 || dtype == Dtype::float32; }

/// The value of each code of a dtype of one or two bytes.
const std::vector<float>& values_by_code(Dtype dtype) {
  thread_local std::map<Dtype, std::vector<float>> tables;
  std::vector<float>& table = tables[dtype];
  for (std::uint64_t code = table.size(); code >> 8 * info(dtype).size == 0; ++code) {
    table.push_back(static_cast<float>(as_double(number_of(code, dtype))));
  }
  return table;
}

/// The rest of the block is left as it is.
void widen_to_floats(std::string_view bytes, Dtype dtype, std::size_t count, FloatBlock& floats) {
  const auto code_at = [&](std::size_t i) {
    std::uint16_t code = 0;
    std::memcpy(&code, &bytes[2 * i], 2);
    return std::uint32_t{code};
  };
  if (dtype == Dtype::float32) {
    std::memcpy(floats.data(), bytes.data(), bytes.size());
  } else if (dtype == Dtype::bfloat16) {
    for (std::size_t i = 0; i < count; ++i) floats[i] = std::bit_cast<float>(code_at(i) << 16);
  } else if (const float* const table = values_by_code(dtype).data(); info(dtype).size == 2) {
    for (std::size_t i = 0; i < count; ++i) floats[i] = table[code_at(i)];
  } else {
    for (std::size_t i = 0; i < count; ++i) floats[i] = table[static_cast<std::uint8_t>(bytes[i])];
  }
}

struct BlockFigures {
  double squares = 0;
  double difference_squares = 0;
  double cross = 0;
  float largest = 0;  ///< Rounded, and so only a hint of where to look.
  std::uint32_t ulps = 0;
  std::uint32_t differing = 0;
};

/// For a count that is a multiple of 4. `scale` moves a format's subnormals onto float's, and
/// `shift` drops the bits that it lacks.
[[gnu::always_inline]] inline BlockFigures figures_of(const float* a, const float* b,
                                                      std::size_t count, float scale, int shift,
                                                      std::uint8_t* differs) {
  constexpr std::size_t lanes = 4;
  using Floats = float __attribute__((vector_size(4 * lanes)));
  using Doubles = double __attribute__((vector_size(8 * lanes)));
  using Signed = std::int32_t __attribute__((vector_size(4 * lanes)));
  using Unsigned = std::uint32_t __attribute__((vector_size(4 * lanes)));
  using Marks = std::uint8_t __attribute__((vector_size(lanes)));
  const std::uint32_t below_half = shift > 0 ? (1U << (shift - 1)) - 1 : 0;
  const std::uint32_t tie = shift > 0 ? 1 : 0;
  // A value's place among those of the format, counted from zero.
  const auto ordinal = [=](Floats values) {
    const auto bits = std::bit_cast<Signed>(values * scale);
    const auto size = std::bit_cast<Unsigned>(bits & INT32_MAX);
    const Unsigned steps = (size + below_half + (size >> shift & tie)) >> shift;
    return std::bit_cast<Signed>(bits < 0 ? -steps : steps);
  };

  Doubles squares{};
  Doubles difference_squares{};
  Doubles cross{};
  Unsigned largest{};
  Unsigned ulps{};
  Signed differing{};
  for (std::size_t i = 0; i < count; i += lanes) {
    Floats x;
    Floats y;
    std::memcpy(&x, a + i, sizeof(x));
    std::memcpy(&y, b + i, sizeof(y));
    const Doubles wide = __builtin_convertvector(x, Doubles);
    const Doubles d = __builtin_convertvector(y, Doubles) - wide;
    squares += wide * wide;
    difference_squares += d * d;
    cross += wide * d;

    const Signed from = ordinal(x);
    const Signed to = ordinal(y);
    const Unsigned steps = std::bit_cast<Unsigned>(from > to ? from : to) -
                           std::bit_cast<Unsigned>(from > to ? to : from);
    const Unsigned size = std::bit_cast<Unsigned>(y - x) & INT32_MAX;
    ulps = steps > ulps ? steps : ulps;
    largest = size > largest ? size : largest;
    const Signed marks = (size != 0) & 1;
    differing += marks;
    const Marks bytes = __builtin_convertvector(marks, Marks);
    std::memcpy(differs + i, &bytes, lanes);
  }

  BlockFigures figures;
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    figures.squares += squares[lane];
    figures.difference_squares += difference_squares[lane];
    figures.cross += cross[lane];
    figures.largest = std::max(figures.largest, std::bit_cast<float>(std::uint32_t{largest[lane]}));
    figures.ulps = std::max(figures.ulps, std::uint32_t{ulps[lane]});
    figures.differing += differing[lane];
  }
  return figures;
}

#ifdef __x86_64__
template <class... Arguments>
[[gnu::target("avx2")]] BlockFigures figures_with_avx2(Arguments... arguments) {
  return figures_of(arguments...);
}
#endif

template <class... Arguments>
BlockFigures block_figures(Arguments... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return figures_with_avx2(arguments...);
#endif
  return figures_of(arguments...);
}

std::uint64_t steps_apart(double a, double b, FloatFormat format) {
  const std::uint64_t from = encode(std::abs(a), format);
  const std::uint64_t to = encode(std::abs(b), format);
  return std::signbit(a) == std::signbit(b) ? std::max(from, to) - std::min(from, to) : from + to;
}

}  // namespace

DifferenceTally::DifferenceTally(Dtype a, Dtype b) : dtypes_{a, b} {
  for (const Dtype dtype : dtypes_) {
    const FloatFormat format = info(dtype).format;
    if (info(dtype).is_integral() || format.mantissa_bits == 0) continue;
    if (!steps_ || format.mantissa_bits < steps_->mantissa_bits) steps_ = format;
  }
}

std::span<const std::uint8_t> DifferenceTally::add(std::string_view a, std::string_view b) {
  const std::size_t count = a.size() / info(dtypes_[0]).size;
  const std::int64_t before = differing_;
  if (!add_as_floats(a, b, count)) add_one_by_one(a, b, count);
  position_ += static_cast<std::int64_t>(count);
  return {differs_.data(), differing_ > before ? count : 0};
}

bool DifferenceTally::add_as_floats(std::string_view a, std::string_view b, std::size_t count) {
  if (!fits_float(dtypes_[0]) || !fits_float(dtypes_[1])) return false;
  FloatBlock x;
  FloatBlock y;
  widen_to_floats(a, dtypes_[0], count, x);
  widen_to_floats(b, dtypes_[1], count, y);
  const std::size_t padded = (count + 3) / 4 * 4;
  for (std::size_t i = count; i < padded; ++i) x[i] = y[i] = 0;
  const FloatFormat format = steps_.value_or(info(Dtype::float32).format);
  const BlockFigures figures =
      block_figures(x.data(), y.data(), padded, static_cast<float>(power_of_two(format.bias - 127)),
                    23 - format.mantissa_bits, differs_.data());
  if (!std::isfinite(figures.squares + figures.difference_squares)) return false;

  squares_ += figures.squares;
  difference_squares_ += figures.difference_squares;
  cross_ += figures.cross;
  differing_ += figures.differing;
  ulps_ = std::max<std::uint64_t>(ulps_, figures.ulps);
  const bool is_larger = figures.largest > static_cast<float>(largest_);
  for (std::size_t i = 0; is_larger && i < count; ++i) {
    const double size = std::abs(static_cast<double>(y[i]) - x[i]);
    if (size <= largest_) continue;
    largest_ = size;
    if (new_specials_ + lost_specials_ == 0) worst_ = position_ + static_cast<std::int64_t>(i);
  }
  return true;
}

void DifferenceTally::add_one_by_one(std::string_view a, std::string_view b, std::size_t count) {
  const auto value = [](std::string_view bytes, Dtype dtype, std::size_t i) {
    return as_long_double(
        number_at(bytes.substr(i * info(dtype).size), dtype, std::endian::little));
  };
  for (std::size_t i = 0; i < count; ++i) {
    const long double x = value(a, dtypes_[0], i);
    const long double y = value(b, dtypes_[1], i);
    const bool are_finite = std::isfinite(x) && std::isfinite(y);
    differs_[i] = x == y || (std::isnan(x) && std::isnan(y)) ? 0 : 1;
    if (are_finite) squares_ += x * x;
    if (differs_[i] == 0) continue;

    ++differing_;
    const long double d = y - x;
    if (new_specials_ + lost_specials_ == 0 && (!are_finite || std::abs(d) > largest_)) {
      worst_ = position_ + static_cast<std::int64_t>(i);
    }
    if (!are_finite) {
      ++(std::isfinite(y) ? lost_specials_ : new_specials_);
      continue;
    }
    difference_squares_ += d * d;
    cross_ += x * d;
    largest_ = std::max(largest_, std::abs(d));
    if (steps_)
      ulps_ = std::max(ulps_, steps_apart(static_cast<double>(x), static_cast<double>(y), *steps_));
  }
}

void DifferenceTally::finish(Difference& difference) const {
  difference.differing = differing_;
  difference.new_specials = new_specials_;
  difference.lost_specials = lost_specials_;
  difference.largest = static_cast<double>(largest_);
  if (steps_) difference.ulps = static_cast<double>(ulps_);
  if (difference_squares_ == 0) return;
  difference.relative = static_cast<double>(std::sqrt(difference_squares_ / squares_));
  // Any two small tensors are nearly multiples of each other.
  if (differing_ >= 4 && cross_ * cross_ > 0.95 * squares_ * difference_squares_) {
    difference.factor = static_cast<double>(1 + cross_ / squares_);
  }
}

}  // namespace strideguard::detail
