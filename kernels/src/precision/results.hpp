#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/precision.hpp>

// What every precision test needs of a result: its values on the host, the rounding of its dtype,
// and a sample of its elements.

namespace strideguard::detail {

/// How often one statistical test may fail a right result.
inline constexpr double false_alarm_rate = 1e-6;

/// The standard deviations that the largest of this many errors passes at the rate of false alarms.
inline double deviations_among(std::int64_t count) {
  return std::sqrt(2 * std::log(2 * static_cast<double>(count) / false_alarm_rate));
}

inline double unit_roundoff(Dtype dtype) {
  return power_of_two(-info(dtype).format.mantissa_bits - 1);
}

/// Views, and the host memory that they were copied to if they were elsewhere.
class HostCopies {
 public:
  explicit HostCopies(Stream stream) : stream_(stream) {}

  /// The copy has the same strides. The view must lie within its storage.
  View of(const View& view);

 private:
  Stream stream_;
  std::vector<Buffer> buffers_;
};

/// Throws InvalidArgument, which calls the view `name`, unless it has one of these dtypes, this
/// shape but for axes of size 1, and memory to read. `owner` is what has that shape.
void require_values(const View& view, std::string_view name, DtypeSet dtypes, const Dims& shape,
                    std::string_view owner);

/// The last rounding of a result, to a floating dtype or to integers.
class ResultRounding {
 public:
  explicit ResultRounding(Dtype dtype) : type_(&info(dtype)) {}

  Dtype dtype() const { return type_->dtype; }
  double nearest(double value) const;
  /// Half the step from a value of the dtype to the next one away from zero.
  double half_step(double value) const;
  /// The value of the dtype next to this one, on the side of `target`.
  double next_toward(double value, double target) const;
  double steps_between(double a, double b) const;

  /// Whether `actual` is what `truth` rounds to. A float8 may saturate, and any NaN matches a NaN.
  bool is_rounding_of(double actual, double truth) const;

  /// The least change to `truth` after which it would round to `actual`. Both are finite.
  double excess(double actual, double truth) const;

 private:
  const DtypeInfo* type_;
};

/// Up to `size` positions below `count`, in no order. They are the same for the same arguments.
std::vector<std::int64_t> sample_positions(std::int64_t count, std::int64_t size);

/// Up to `size` of the positions that have a 1, in order.
std::vector<std::int64_t> sample_of_marked(std::span<const std::uint8_t> marks, std::int64_t size);

/// The value with this share of the values below it. They must not be empty, or hold a NaN.
double quantile(std::vector<double> values, double share);

}  // namespace strideguard::detail
