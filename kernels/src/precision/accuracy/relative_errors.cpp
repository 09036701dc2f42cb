#include "precision/accuracy/relative_errors.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "common/portable.hpp"
#include "precision/accuracy/bias.hpp"

namespace strideguard::detail {
namespace {

/// The side of the tiles whose errors are pooled.
constexpr std::int64_t pooled_side = 16;

/// How many times the expected error a right kernel may have, over all elements. The errors of a
/// narrow result come from a few roundings to its dtype. Those of a float32 one come from every
/// operation inside the kernel, and so differ more between right kernels.
double max_spread(const ResultTable& table) { return table.is_narrow() ? 3 : 10; }

template <class Visit>
void for_each_in(const ResultTable& table, const Block& block, const Visit& visit) {
  for (std::int64_t row = block.top; row < block.top + block.rows; ++row) {
    for (std::int64_t i = 0; i < block.columns; ++i) visit(row * table.columns + block.left + i);
  }
}

/// Whether a tile's errors are large enough for a bias in scale to be worth the search.
bool may_be_biased(const ResultTable& table, const Block& tile) {
  double errors = 0;
  double sizes = 0;
  for_each_in(table, tile, [&](std::int64_t i) {
    errors += std::pow(table.excess(i), 2);
    sizes += std::pow(table.size(i), 2);
  });
  return errors > std::pow(table.roundoff, 2) * sizes;
}

}  // namespace

RelativeErrors::RelativeErrors(const ResultTable& table, const ExpectedError& expected)
    : table_(table),
      expected_(expected),
      errors_(table.count()),
      failed_(table.count()),
      deviations_(deviations_among(table.count())) {
  for (std::int64_t i = 0; i < table.count(); ++i) {
    largest_of_baseline_ = std::max(largest_of_baseline_, std::abs(table.baseline_error(i)));
  }
  const double drift = tensor_core_drift(table);
  double worst = 0;
  for (std::int64_t row = 0, i = 0; row < table.rows; ++row) {
    for (std::int64_t column = 0; column < table.columns; ++column, ++i) {
      const bool is_lost =
          !table.is_finite_at(i) && !table.rounding.is_rounding_of(table.actual[i], table.truth[i]);
      const double excess =
          is_lost ? HUGE_VAL : std::abs(table.excess(i)) - drift * std::abs(table.size(i));
      if (excess <= 0) continue;
      const double deviation = expected.at(row, column);
      errors_[i] = excess / deviation;
      // An error that the baseline has too is never held against the result.
      const double share =
          excess / std::max(limit_for(deviation), std::abs(table.baseline_error(i)));
      failed_[i] = share > 1 ? 1 : 0;
      if (share <= worst) continue;
      worst = share;
      worst_ = i;
    }
  }
  mark_tiles();
}

double RelativeErrors::limit_for(double deviation) const {
  const double limit = max_spread(table_) * deviations_ * deviation;
  // On real data a few errors are far larger than the rest, in the baseline as in any kernel.
  return std::clamp(max_spread(table_) * largest_of_baseline_, limit, 8 * limit);
}

double RelativeErrors::spread_of(const Block& block, double cap) const {
  double squares = 0;
  for_each_in(table_, block,
              [&](std::int64_t i) { squares += std::pow(std::min(errors_[i], cap), 2); });
  return std::sqrt(squares / static_cast<double>(block.rows * block.columns));
}

double RelativeErrors::spread_limit(const Block& block) const {
  // The errors of a row or of a column may all be one draw, so the shorter side counts the draws.
  const auto draws = static_cast<double>(std::min(block.rows, block.columns));
  const std::int64_t blocks = table_.count() / (block.rows * block.columns);
  return max_spread(table_) * (1 + (deviations_among(blocks) - 1) / std::sqrt(2 * draws - 1));
}

void RelativeErrors::mark_tiles() {
  for (std::int64_t top = 0; top < table_.rows; top += pooled_side) {
    for (std::int64_t left = 0; left < table_.columns; left += pooled_side) {
      const Block tile{top, left, lesser(pooled_side, table_.rows - top),
                       lesser(pooled_side, table_.columns - left)};
      // With this cap, it takes a quarter of a tile to fail it, and not one row of outliers.
      const double limit = spread_limit(tile);
      const bool fails =
          spread_of(tile, 2 * limit) > limit ||
          (may_be_biased(table_, tile) && scale_bias(table_, expected_, tile).is_too_large());
      if (!fails) continue;
      for_each_in(table_, tile, [&](std::int64_t i) {
        if (errors_[i] > 1) failed_[i] = 1;
      });
    }
  }
}

std::string RelativeErrors::spread_fault() const {
  const double limit = spread_limit(table_.whole());
  const double spread = spread_of(table_.whole(), 4 * limit);
  if (spread <= limit) return "";
  return concat("Together the errors are ", rough_text(spread),
                " times those to expect, and the limit is ", rough_text(limit), ".");
}

Accuracy::Element RelativeErrors::worst(const Dims& shape) const {
  const std::int64_t i = worst_;
  const double limit = limit_for(expected_.at(i / table_.columns, i % table_.columns)) +
                       tensor_core_drift(table_) * std::abs(table_.size(i));
  return {index_at(i, shape), table_.actual[i], table_.truth[i], limit * table_.unit};
}

}  // namespace strideguard::detail
