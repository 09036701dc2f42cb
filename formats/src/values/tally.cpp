#include "values/tally.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "values/numbers.hpp"

namespace strideguard::detail {
namespace {

using Codes = Tally::Codes;
using Counts = Tally::Counts;

constexpr std::size_t vector_bytes = 32;
/// So that a lane of 8 bits can count them.
constexpr std::size_t vectors_per_round = 127;

Codes codes_of(const DtypeInfo& type, std::int64_t size) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
  const std::uint64_t magnitude = sign - 1;
  if (type.is_integral()) return {.flip = type.kind == DtypeKind::signed_integer ? 0 : sign};
  const std::uint64_t exponent = magnitude - low_bits(type.format.mantissa_bits);
  switch (type.format.specials) {
    case Specials::ieee:
      return {exponent, exponent, magnitude, exponent, magnitude};
    case Specials::nan_all_ones:
      return {.special_mask = magnitude, .special = magnitude, .flip_if_negative = magnitude};
    case Specials::nan_negative_zero:
      return {.special_mask = sign | magnitude, .special = sign, .flip_if_negative = magnitude};
    case Specials::exponent_only:
      break;
  }
  return {.special_mask = sign | magnitude, .special = sign | magnitude, .flip = sign};
}

template <class Lane>
[[gnu::always_inline]] inline void tally_round(const char* data, std::size_t count,
                                               const Codes& codes, Counts& counts) {
  typedef Lane Vector __attribute__((vector_size(vector_bytes)));  // NOLINT(modernize-use-using)
  constexpr Lane top = std::numeric_limits<Lane>::max();
  constexpr Lane bottom = std::numeric_limits<Lane>::min();
  const auto special_mask = static_cast<Lane>(codes.special_mask);
  const auto special = static_cast<Lane>(codes.special);
  const auto infinity_mask = static_cast<Lane>(codes.infinity_mask);
  const auto infinity = static_cast<Lane>(codes.infinity);
  const auto flip_if_negative = static_cast<Lane>(codes.flip_if_negative);
  const auto flip = static_cast<Lane>(codes.flip);

  Vector specials{};
  Vector infinities{};
  Vector least = Vector{} + top;
  Vector greatest = Vector{} + bottom;
  for (std::size_t i = 0; i < count; ++i) {
    Vector code;
    std::memcpy(&code, data + i * vector_bytes, vector_bytes);
    // A comparison gives -1 where it holds.
    const Vector is_special = (code & special_mask) == special;
    specials -= is_special;
    infinities -= (code & infinity_mask) == infinity;
    const Vector key = (code ^ ((code < 0) & flip_if_negative) ^ flip) & ~is_special;
    const Vector low = key | (is_special & top);
    const Vector high = key | (is_special & bottom);
    least = low < least ? low : least;
    greatest = high > greatest ? high : greatest;
  }
  for (std::size_t lane = 0; lane < vector_bytes / sizeof(Lane); ++lane) {
    counts.nan += specials[lane] - infinities[lane];
    counts.inf += infinities[lane];
    counts.min_key = std::min<std::int64_t>(counts.min_key, least[lane]);
    counts.greatest_key = std::max<std::int64_t>(counts.greatest_key, greatest[lane]);
  }
}

template <class Lane>
[[gnu::always_inline]] inline void tally_vectors(std::string_view bytes, const Codes& codes,
                                                 Counts& counts) {
  for (std::size_t at = 0; at < bytes.size(); at += vectors_per_round * vector_bytes) {
    const std::size_t count = std::min(vectors_per_round, (bytes.size() - at) / vector_bytes);
    tally_round<Lane>(bytes.data() + at, count, codes, counts);
  }
}

#ifdef __x86_64__
template <class Lane>
[[gnu::target("avx2")]] void tally_with_avx2(std::string_view bytes, const Codes& codes,
                                             Counts& counts) {
  tally_vectors<Lane>(bytes, codes, counts);
}
#endif

template <class Lane>
Lane load(const char* address) {
  Lane code{};
  std::memcpy(&code, address, sizeof(code));
  return code;
}

template <class Lane>
bool matches(Lane code, std::uint64_t mask, std::uint64_t pattern) {
  return (code & static_cast<Lane>(mask)) == static_cast<Lane>(pattern);
}

template <class Lane>
void tally_one(Lane code, const Codes& codes, Counts& counts) {
  if (matches(code, codes.special_mask, codes.special)) {
    ++(matches(code, codes.infinity_mask, codes.infinity) ? counts.inf : counts.nan);
    return;
  }
  const auto key = static_cast<Lane>(code ^ (code < 0 ? codes.flip_if_negative : 0) ^ codes.flip);
  counts.min_key = std::min<std::int64_t>(counts.min_key, key);
  counts.greatest_key = std::max<std::int64_t>(counts.greatest_key, key);
}

template <class Lane>
void tally_reals(std::string_view bytes, const Codes& codes, Counts& counts) {
  const std::string_view vectors = bytes.substr(0, bytes.size() / vector_bytes * vector_bytes);
  for (std::size_t at = vectors.size(); at < bytes.size(); at += sizeof(Lane)) {
    tally_one(load<Lane>(&bytes[at]), codes, counts);
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return tally_with_avx2<Lane>(vectors, codes, counts);
#endif
  tally_vectors<Lane>(vectors, codes, counts);
}

/// An element counts once, whichever of its parts is NaN or infinite.
template <class Lane>
void tally_pairs(std::string_view bytes, const Codes& codes, Counts& counts) {
  Counts parts;
  tally_reals<Lane>(bytes, codes, parts);
  if (parts.nan + parts.inf == 0) return;
  for (std::size_t at = 0; at < bytes.size(); at += 2 * sizeof(Lane)) {
    Counts pair;
    tally_one(load<Lane>(&bytes[at]), codes, pair);
    tally_one(load<Lane>(&bytes[at + sizeof(Lane)]), codes, pair);
    counts.nan += pair.nan > 0 ? 1 : 0;
    counts.inf += pair.inf > 0 ? 1 : 0;
  }
}

std::int64_t lane_size(const DtypeInfo& type) {
  return type.kind == DtypeKind::complex ? type.size / 2 : type.size;
}

}  // namespace

Tally::Tally(Dtype dtype) : type_(info(dtype)), codes_(codes_of(type_, lane_size(type_))) {}

void Tally::add(std::string_view elements) {
  const auto as = [&]<class Lane>(Lane) {
    const bool is_complex = type_.kind == DtypeKind::complex;
    (is_complex ? tally_pairs<Lane> : tally_reals<Lane>)(elements, codes_, counts_);
  };
  switch (lane_size(type_)) {
    case 1:
      return as(std::int8_t{});
    case 2:
      return as(std::int16_t{});
    case 4:
      return as(std::int32_t{});
    default:
      return as(std::int64_t{});
  }
}

Statistics Tally::result(std::int64_t repeats) const {
  Statistics statistics{counts_.nan * repeats, counts_.inf * repeats};
  if (counts_.min_key <= counts_.greatest_key) {
    statistics.min = number_of_key(counts_.min_key);
    statistics.max = number_of_key(counts_.greatest_key);
  }
  return statistics;
}

Number Tally::number_of_key(std::int64_t key) const {
  return number_of(key ^ (key < 0 ? codes_.flip_if_negative : 0) ^ codes_.flip, type_.dtype);
}

}  // namespace strideguard::detail
