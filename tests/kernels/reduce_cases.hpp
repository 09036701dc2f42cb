#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <strideguard/reduce.hpp>

#include "hard_terms.hpp"
#include "reduce/problem.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {

inline constexpr std::array tree_methods{Method::pairwise, Method::kahan};
inline constexpr std::array all_methods{Method::pairwise, Method::kahan, Method::exact};

/// A seeded reduction: any dtypes, layouts, axes and kind of data.
struct RandomReduction {
  explicit RandomReduction(int seed, const std::optional<Format>& value = {}) : random(seed) {
    formats.is_dot = !random.one_in(3);
    formats.x = all_formats[seed % 4];
    formats.y = formats.is_dot && random.one_in(5) ? all_formats[random.between(0, 3)] : formats.x;
    formats.value = random.one_in(3) ? all_formats[random.between(0, 3)] : formats.x;
    if (value) formats.value = *value;
    shape = random_shape(random, random.pick({0, 1, 2, 2, 2, 3, 3, 4, 9}), 4000);
    if (seed % 7 == 0) {
      shape = random.pick<Dims>({{random.between(4000, 70'000)},
                                 {2100, 33},
                                 {3, 17'000},
                                 {random.between(3000, 3003), 8},
                                 {8, 600, 8}});
    }
    const bool dense = random.one_in(3);
    x_place = dense ? Placement{shape, contiguous_strides(shape), 0, paper(shape).count()}
                    : random_placement(random, shape, false);
    y_place = dense || random.one_in(2) ? x_place : random_placement(random, shape, false);

    const Dims flat = contiguous_strides(shape);
    const bool over_all = random.one_in(4);
    std::vector<int> listed;
    Placement kept;
    Placement reduced;
    for (int i = 0; i < std::ssize(shape); ++i) {
      const bool is_reduced = over_all || random.one_in(2);
      if (is_reduced) listed.push_back(random.one_in(2) ? i : i - static_cast<int>(shape.size()));
      (is_reduced ? reduced : kept).shape.push_back(shape[i]);
      (is_reduced ? reduced : kept).strides.push_back(flat[i]);
    }
    if (!over_all) axes = listed;
    draw_terms(kept, reduced, seed);
  }

  /// Sums down the middle axis of a batch of matrices, times a weight for each row. Their sizes and
  /// offsets are as odd as vector loads allow.
  static RandomReduction of_weighted_columns(int seed) {
    RandomReduction test(seed * 7 + 1);
    Random& random = test.random;
    test.formats = {test.formats.x, test.formats.x, random.one_in(3) ? float64 : test.formats.x,
                    true};
    const std::int64_t batch = random.between(1, 3);
    const std::int64_t terms = random.between(2, 150);
    const std::int64_t columns = 4 * random.between(1, 20);
    const std::int64_t pitch = columns + 4 * random.between(0, 2);
    test.shape = {batch, terms, columns};
    test.x_place = {test.shape, {terms * pitch, pitch, 1}, 4, 4 + batch * terms * pitch};
    test.y_place = {test.shape, {3 * terms, 3, 0}, 1, 1 + 3 * batch * terms};
    if (random.one_in(2)) std::swap(test.x_place, test.y_place);
    test.axes = 1;
    test.draw_terms({{batch, columns}, {terms * columns, 1}}, {{terms}, {columns}}, seed);
    return test;
  }

  /// `kept` and `reduced` are those axes of a contiguous tensor of the whole shape.
  void draw_terms(const Placement& kept, Placement reduced, int seed) {
    rows.clear();
    x.resize(paper(shape).count());
    y.resize(x.size());
    TermDrawer drawer(random, formats);
    for (const std::int64_t start : kept.positions()) {
      reduced.offset = start;
      const std::vector<std::int64_t>& row = rows.emplace_back(reduced.positions());
      const Terms terms = drawer.draw(static_cast<Data>(seed / 4 % kinds_of_data), std::ssize(row));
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

  Outcome run(Device device,
              const std::function<void(const detail::ReduceOperands&)>& reduce) const {
    const Floats xs(formats.x, x_place, x, device);
    const Floats ys(formats.y, y_place, y, device);
    const Floats values(formats.value, value_place, {}, device);
    const Floats bounds(float64, bound_place, {}, device);
    const std::array views{xs.view(), ys.view(), values.view(), bounds.view()};
    reduce({&views[0], formats.is_dot ? &views[1] : nullptr, &views[2], &views[3]});
    EXPECT_TRUE(values.gaps_are_untouched() && bounds.gaps_are_untouched());
    return {{xs.values(), ys.values()}, values.values(), bounds.values()};
  }

  Outcome run(Method method, Device device) const {
    return run(device, [&](const detail::ReduceOperands& views) {
      const Results results{*views.values, *views.bounds};
      formats.is_dot ? dot_into(results, *views.x, *views.y, axes, {.method = method})
                     : sum_into(results, *views.x, axes, {.method = method});
    });
  }

  /// What the oracle saw, so that a test can tell that its cases were hard.
  struct Tally {
    int ties = 0;
    int subnormals = 0;
    int largest = 0;
    int overflows = 0;
  };

  ::testing::AssertionResult is_exact(const Outcome& outcome, Tally& tally) const {
    const Format& format = formats.value;
    for (std::size_t output = 0; output < rows.size(); ++output) {
      Exact exact;
      for (const std::int64_t i : rows[output]) {
        exact.add_product(outcome.inputs.x[i], outcome.inputs.y[i]);
      }
      const double expected = exact.rounded(format);
      const double bound =
          std::isfinite(expected) ? std::max(format.ulp(expected) / 2, 0x1p-1074) : HUGE_VAL;
      if (!same_value(outcome.values[output], expected) || outcome.bounds[output] != bound) {
        return ::testing::AssertionFailure()
               << "output " << output << " is " << outcome.values[output] << " +/- "
               << outcome.bounds[output] << ", not " << expected << " +/- " << bound;
      }
      const bool is_tie = exact.is_tie(format);
      tally.ties += is_tie ? 1 : 0;
      tally.subnormals += expected != 0 && std::ilogb(expected) < format.min_exponent() ? 1 : 0;
      tally.largest += std::abs(expected) == format.largest() ? 1 : 0;
      tally.overflows += is_tie && std::isinf(expected) ? 1 : 0;
    }
    return ::testing::AssertionSuccess();
  }

  Random random;
  TermFormats formats{};
  Dims shape;
  ReducedAxes axes;
  Placement x_place, y_place, value_place, bound_place;
  std::vector<double> x, y;
  /// The flat index of each term of each output.
  std::vector<std::vector<std::int64_t>> rows;
};

}  // namespace strideguard::testing
