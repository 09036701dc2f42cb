#include "precision/value_causes.hpp"

#include <algorithm>
#include <utility>

#include <strideguard/detail/text.hpp>

namespace strideguard::detail {
namespace {

/// A factor or an offset can be fitted to any few elements, so it takes this many to name one.
constexpr std::size_t min_fitted = 8;

}  // namespace

Suspects::Suspects(std::span<const double> actual, TruthAt truth, ResultRounding rounding,
                   std::span<const std::uint8_t> failed, std::int64_t size)
    : actual_(actual),
      truth_(std::move(truth)),
      rounding_(rounding),
      positions_(sample_of_marked(failed, size)) {
  if (positions_.empty()) positions_ = sample_positions(std::ssize(actual), size);
}

double Suspects::error_against(const TruthAt& other_truth) const {
  double sum = 0;
  for (const std::int64_t i : positions_) {
    const double truth = truth_(i);
    if (!std::isfinite(actual_[i]) || !std::isfinite(truth)) continue;
    const double other = other_truth(i);
    if (!std::isfinite(other)) return HUGE_VAL;
    const double unit = std::abs(actual_[i] - truth) + rounding_.half_step(actual_[i]);
    sum += std::min(std::abs(rounding_.excess(actual_[i], other)) / unit, 1.0);
  }
  return sum;
}

bool Suspects::are_explained_by(const TruthAt& other_truth) const {
  return error_against(other_truth) < 0.1 * error_against(truth_);
}

std::string Suspects::gross_cause(const Dims& shape) const {
  const auto are_most = [&](const auto& is_such) {
    return 10 * std::ranges::count_if(positions_, is_such) >= 9 * std::ssize(positions_);
  };
  if (are_most([&](std::int64_t i) { return !std::isfinite(actual_[i]); })) {
    return "The wrong elements are NaN or infinite. They overflowed, or were never written.";
  }
  if (are_most([&](std::int64_t i) { return actual_[i] == 0; })) {
    return "The wrong elements are zero. They may never have been written.";
  }
  if (shape.size() < 2 || positions_.size() < min_fitted) return "";
  const std::int64_t columns = shape[shape.size() - 1];
  const std::int64_t rows = shape[shape.size() - 2];
  const auto stored_by_columns = [&](std::int64_t i) {
    const std::int64_t within = i % (rows * columns);
    return truth_(i - within + within % rows * columns + within / rows);
  };
  return are_explained_by(stored_by_columns) ? "The result was stored transposed." : "";
}

std::string Suspects::tipped_cause() const {
  std::size_t inward = 0;
  for (const std::int64_t i : positions_) {
    if (rounding_.steps_between(actual_[i], rounding_.nearest(truth_(i))) != 1) return "";
    inward += std::abs(actual_[i]) < std::abs(truth_(i)) ? 1 : 0;
  }
  if (inward != 0 && inward != positions_.size()) return "";
  // Truncation changes half of all elements, and a small error fewer.
  const std::vector<std::int64_t> any = sample_positions(std::ssize(actual_), 1024);
  const auto is_changed = [&](std::int64_t i) {
    return actual_[i] != rounding_.nearest(truth_(i));
  };
  if (inward != 0 && 5 * std::ranges::count_if(any, is_changed) > 2 * std::ssize(any)) {
    return concat("The result was truncated to ", rounding_.dtype(), ", and not rounded.");
  }
  return concat("A small error has moved each wrong element one step ",
                inward != 0 ? "toward" : "away from",
                " zero. Check a scale or a divisor, and the count of terms.");
}

std::string Suspects::uniform_cause() const {
  double cross = 0;
  double squares = 0;
  std::vector<double> offsets;
  for (const std::int64_t i : positions_) {
    const double truth = truth_(i);
    if (!std::isfinite(actual_[i] - truth)) continue;
    cross += actual_[i] * truth;
    squares += truth * truth;
    offsets.push_back(actual_[i] - truth);
  }
  if (offsets.size() < min_fitted) return "";
  if (std::string tipped = tipped_cause(); !tipped.empty()) return tipped;
  const double factor = cross / squares;
  if (are_explained_by([&](std::int64_t i) { return factor * truth_(i); })) {
    return concat("The wrong elements are ", factor_text(factor),
                  " times the true ones. Check a scale or a divisor.");
  }
  const double offset = quantile(offsets, 0.5);
  if (are_explained_by([&](std::int64_t i) { return truth_(i) + offset; })) {
    return concat("The wrong elements are all off by ", rough_text(offset), ".");
  }
  return "";
}

bool Suspects::are_moved_with_line(std::int64_t columns, bool is_row, bool is_scaled) const {
  const std::int64_t length = is_row ? columns : std::ssize(actual_) / columns;
  if (std::cmp_less(length, min_fitted) || positions_.size() < min_fitted) return false;
  const std::vector<std::int64_t> fitted = sample_positions(length, 64);
  return are_explained_by([&](std::int64_t i) {
    double cross = 0;
    double squares = 0;
    for (const std::int64_t step : fitted) {
      const std::int64_t at = is_row ? i - i % columns + step : i % columns + step * columns;
      const double regressor = is_scaled ? truth_(at) : 1;
      cross += (actual_[at] - truth_(at)) * regressor;
      squares += regressor * regressor;
    }
    return truth_(i) + (is_scaled ? truth_(i) : 1) * cross / squares;
  });
}

std::string Suspects::line_cause(std::int64_t columns) const {
  if (are_moved_with_line(columns, false, false)) {
    return "Each wrong column is off by a constant of its own. A bias may be missing on one side, "
           "or misread.";
  }
  if (are_moved_with_line(columns, true, true)) {
    return "Each wrong row is off by a factor of its own. Check the row's scale or its divisor: an "
           "epsilon, a count, or a sum that misses a term or is too narrow.";
  }
  if (are_moved_with_line(columns, true, false)) {
    return "Each wrong row is off by a constant of its own. Check a mean, or the axis of a bias.";
  }
  if (are_moved_with_line(columns, false, true)) {
    return "Each wrong column is off by a factor of its own. Check its weight or its scale.";
  }
  return "";
}

std::string factor_text(double factor) {
  const double change = factor - 1;
  if (std::abs(change) < 0.01) {
    return concat("1 ", change < 0 ? "- " : "+ ", rough_text(std::abs(change)));
  }
  return std::abs(factor) < 0.5 || std::abs(factor) > 10
             ? rough_text(factor)
             : real_text(std::round(factor * 1000) / 1000);
}

}  // namespace strideguard::detail
