#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <strideguard/difference.hpp>

namespace strideguard::detail {

/// A long double holds every value of every dtype, 64-bit integers among them.
inline long double as_long_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<long double>(value); }, number);
}

/// The figures of a Difference, gathered a block at a time from elements that are real numbers.
class DifferenceTally {
 public:
  static constexpr std::size_t block = 2048;

  DifferenceTally(Dtype a, Dtype b);

  /// Takes up to a block of each, and returns a 1 for each element that differs. That is empty if
  /// none does.
  std::span<const std::uint8_t> add(std::string_view a, std::string_view b);

  /// The position of the worst element.
  std::int64_t worst() const { return worst_; }
  /// Sets the counts and the sizes.
  void finish(Difference& difference) const;

 private:
  /// It does nothing, and returns false, unless every value is finite and fits a float.
  bool add_as_floats(std::string_view a, std::string_view b, std::size_t count);
  void add_one_by_one(std::string_view a, std::string_view b, std::size_t count);

  std::array<Dtype, 2> dtypes_;
  std::optional<FloatFormat> steps_;  ///< The format in which ulps are counted.
  std::array<std::uint8_t, block> differs_{};
  std::int64_t position_ = 0;
  std::int64_t differing_ = 0;
  std::int64_t new_specials_ = 0;
  std::int64_t lost_specials_ = 0;
  std::int64_t worst_ = 0;
  long double largest_ = 0;
  std::uint64_t ulps_ = 0;
  // With d = b - a, these are the sums of a², of d² and of a d.
  long double squares_ = 0;
  long double difference_squares_ = 0;
  long double cross_ = 0;
};

}  // namespace strideguard::detail
