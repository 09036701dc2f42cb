#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include <strideguard/reduce.hpp>

#include "support/backends.hpp"
#include "support/exact.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {

inline constexpr std::array all_methods{Method::pairwise, Method::kahan};

/// Values of one format, laid out in a device's memory. What lies between them is NaN.
class Floats {
 public:
  /// `values` are in row-major order. Where a broadcast makes several share a place, the last wins.
  Floats(const Format& format, const Placement& place, const std::vector<double>& values,
         Device device)
      : format_(format), place_(place), memory_(lay_out(values), device) {}
  Floats(const Format& format, const std::vector<double>& values, Device device)
      : Floats(format, {{std::ssize(values)}, {1}, 0, std::ssize(values) + 1}, values, device) {}

  View view() const {
    return memory_.view_as(format_.dtype, place_.shape, place_.strides, place_.offset * size());
  }

  std::vector<double> values() const {
    const std::vector<std::uint8_t> bytes = memory_.read();
    std::vector<double> values;
    for (const std::int64_t position : place_.positions()) {
      std::uint64_t code = 0;
      std::memcpy(&code, &bytes[position * size()], size());
      values.push_back(format_.value_of(code));
    }
    return values;
  }

  bool gaps_are_untouched() const {
    std::vector<std::uint8_t> bytes = memory_.read();
    for (const std::int64_t position : place_.positions()) {
      std::fill_n(&bytes[position * size()], size(), 0xFF);
    }
    return std::ranges::count(bytes, 0xFF) == std::ssize(bytes);
  }

 private:
  std::int64_t size() const { return format_.bits / 8; }

  std::vector<std::uint8_t> lay_out(const std::vector<double>& values) const {
    std::vector<std::uint8_t> bytes(place_.storage * size(), 0xFF);
    const std::vector<std::int64_t> positions = place_.positions();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::uint64_t code = format_.code_of(format_.nearest(values[i]));
      std::memcpy(&bytes[positions[i] * size()], &code, size());
    }
    return bytes;
  }

  Format format_;
  Placement place_;
  Memory<std::uint8_t> memory_;
};

struct Terms {
  std::vector<double> x;
  std::vector<double> y;
};

enum class Data : std::uint8_t { ordinary, positive, cancelling, underflowing, any_exponent };

/// `count` terms whose sum, or sum of products, is hard in the given way.
inline Terms draw_terms(Random& random, const Format& format, Data data, bool is_dot,
                        std::int64_t count) {
  const auto draw = [&](std::int64_t low, std::int64_t high) {
    const double fraction =
        std::ldexp(static_cast<double>(random.between(-(1L << 53), 1L << 53)), -53);
    return format.nearest(std::ldexp(fraction, static_cast<int>(random.between(low, high))));
  };
  const int half_range = std::min(format.max_exponent / 2 - 3, 2 * format.precision);
  const int tiny = (format.min_exponent() - format.precision / 2) / (is_dot ? 2 : 1);
  const auto one = [&] {
    switch (data) {
      case Data::ordinary:
        return draw(-2, 2);
      case Data::positive:
        return std::abs(draw(-1, 0));
      case Data::cancelling:
        return draw(0, half_range);
      case Data::underflowing:
        return draw(tiny - 8, tiny + 4);
      default:
        return draw(format.min_exponent() - format.precision, format.max_exponent);
    }
  };

  Terms terms;
  Exact total;
  for (std::int64_t i = 0; i < count; ++i) {
    double x = one();
    double y = is_dot ? one() : 1;
    // As GenDot does: each later term undoes as much of the exact total as its bits can.
    if (data == Data::cancelling && i > 0 && i >= count - 6) {
      y = is_dot ? format.nearest(1 + std::abs(y)) : 1;
      x = std::clamp(format.nearest(-total.to_double() / y), -format.largest(), format.largest());
    }
    if (data == Data::cancelling) total.add_product(x, y);
    terms.x.push_back(x);
    terms.y.push_back(y);
  }
  return terms;
}

/// A seeded reduction: any dtypes, layouts, axis and kind of data.
struct RandomReduction {
  explicit RandomReduction(int seed) : random(seed) {
    format = all_formats[seed % 4];
    value_format = random.one_in(3) ? all_formats[random.between(0, 3)] : format;
    is_dot = !random.one_in(3);
    data = static_cast<Data>(seed / 4 % 5);
    shape = random_shape(random, random.pick({0, 1, 2, 2, 2, 3, 3, 4, 9}), 4000);
    if (seed % 7 == 0) {
      shape = random.pick<Dims>({{random.between(4000, 70'000)}, {2100, 33}, {3, 17'000}});
    }
    if (!shape.empty() && !random.one_in(3)) {
      axis = static_cast<int>(random.between(0, std::ssize(shape) - 1));
    }
    x_place = random_placement(random, shape, false);
    y_place = random.one_in(2) ? x_place : random_placement(random, shape, false);

    // The flat index of each term of each output.
    const Dims dense = contiguous_strides(shape);
    Placement kept;
    Placement reduced;
    for (int i = 0; i < std::ssize(shape); ++i) {
      Placement& side = !axis || i == *axis ? reduced : kept;
      side.shape.push_back(shape[i]);
      side.strides.push_back(dense[i]);
    }
    x.resize(paper(shape).count());
    y.resize(x.size());
    for (const std::int64_t start : kept.positions()) {
      reduced.offset = start;
      const std::vector<std::int64_t>& row = rows.emplace_back(reduced.positions());
      const Terms terms = draw_terms(random, format, data, is_dot, std::ssize(row));
      for (std::size_t i = 0; i < row.size(); ++i) {
        std::tie(x[row[i]], y[row[i]]) = std::tie(terms.x[i], terms.y[i]);
      }
    }
    value_place = random_placement(random, kept.shape, true);
    bound_place = random_placement(random, kept.shape, true);
  }

  struct Outcome {
    Terms inputs;  ///< As broadcasting left them.
    std::vector<double> values;
    std::vector<double> bounds;
  };

  Outcome run(Method method, Device device) const {
    const Floats xs(format, x_place, x, device);
    const Floats ys(format, y_place, y, device);
    const Floats values(value_format, value_place, {}, device);
    const Floats bounds(float64, bound_place, {}, device);
    if (is_dot) {
      dot_into({values.view(), bounds.view()}, xs.view(), ys.view(), axis, {.method = method});
    } else {
      sum_into({values.view(), bounds.view()}, xs.view(), axis, {.method = method});
    }
    EXPECT_TRUE(values.gaps_are_untouched() && bounds.gaps_are_untouched());
    return {{xs.values(), ys.values()}, values.values(), bounds.values()};
  }

  Random random;
  Format format{};
  Format value_format{};
  bool is_dot = false;
  Data data{};
  Dims shape;
  std::optional<int> axis;
  Placement x_place, y_place, value_place, bound_place;
  std::vector<double> x, y;
  std::vector<std::vector<std::int64_t>> rows;
};

}  // namespace strideguard::testing
