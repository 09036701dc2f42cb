#pragma once

#include <cstdint>
#include <string_view>

#include <strideguard/statistics.hpp>

namespace strideguard::detail {

/// Counts the NaNs and infinities of any number type, and finds its range, in integer arithmetic on
/// the codes.
class Tally {
 public:
  /// What sets a type's codes apart. A key is a code, changed so that it sorts as a signed number.
  struct Codes {
    std::uint64_t special_mask = 0;  ///< NaN or infinity, where the masked code is `special`.
    std::uint64_t special = 1;
    std::uint64_t infinity_mask = 0;
    std::uint64_t infinity = 1;
    std::uint64_t flip_if_negative = 0;
    std::uint64_t flip = 0;
  };

  struct Counts {
    std::int64_t nan = 0;
    std::int64_t inf = 0;
    std::int64_t min_key = INT64_MAX;
    std::int64_t greatest_key = INT64_MIN;
  };

  explicit Tally(Dtype dtype);

  /// Whole elements, at any alignment.
  void add(std::string_view elements);
  /// As if each element had been added `repeats` times.
  Statistics result(std::int64_t repeats) const;

 private:
  Number number_of_key(std::int64_t key) const;

  const DtypeInfo& type_;
  Codes codes_;
  Counts counts_;
};

}  // namespace strideguard::detail
