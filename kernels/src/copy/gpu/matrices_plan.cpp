#include "copy/gpu/matrices_plan.hpp"

#include <numeric>
#include <span>
#include <tuple>

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"

namespace strideguard::detail {
namespace {

/// About how often a warp goes to shared memory for each register that its threads fill. Those
/// along one row are a cell's worth of columns apart, and take turns where they meet in a bank.
std::int64_t bank_turns(const MatricesPlan& plan, int cell_bytes) {
  constexpr int banks = tuning::shared_row_bytes / lane_bytes;
  const int row_cells = static_cast<int>(lesser(
      ceil_div(std::int64_t{plan.columns} * plan.word_bytes, cell_bytes), tuning::warp_threads));
  const int banks_used = banks / std::gcd(banks, plan.rows * cell_bytes / lane_bytes);
  return ceil_div(row_cells, banks_used) * (lane_bytes / plan.word_bytes);
}

/// Zero if none will do.
int choose_cell_bytes(const MatricesPlan& plan, const tuning::Copy& tuning) {
  int best = 0;
  std::int64_t fewest = tuning.max_bank_turns + 1;
  for (const int cell_bytes : tuning.matrix_cell_bytes) {
    if (cell_bytes > plan.columns * plan.word_bytes) continue;
    const std::int64_t turns = std::max(bank_turns(plan, cell_bytes), tuning.free_bank_turns);
    if (turns < fewest) std::tie(best, fewest) = std::pair(cell_bytes, turns);
  }
  return best;
}

}  // namespace

std::optional<MatricesPlan> plan_matrices(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::int64_t word = copy.word_bytes;
  if (word > lane_bytes || copy.axes.size() < 3) return std::nullopt;
  const std::int64_t columns = copy.axes[0].size;
  const std::int64_t rows = copy.axes[1].size;
  const std::int64_t bytes = rows * columns * word;
  if (copy.axes[0].strides != std::array{word, rows * word} ||
      copy.axes[1].strides != std::array{columns * word, word} || bytes > tuning.max_matrix_bytes) {
    return std::nullopt;
  }
  // Columns of whole vectors start in few banks. Planes are made for those.
  if (rows * word % tuning::vector_bytes == 0 && bytes >= tuning.min_staged_bytes) {
    return std::nullopt;
  }

  const bool are_adjacent = copy.axes[2].strides == std::array{bytes, bytes};
  MatricesPlan plan{copy};
  plan.rows = static_cast<int>(rows);
  plan.columns = static_cast<int>(columns);
  plan.matrices = are_adjacent ? copy.axes[2].size : 1;
  plan.cell_bytes = choose_cell_bytes(plan, tuning);
  if (plan.cell_bytes == 0 || plan.matrices * rows * columns < tuning.min_stacked_words) {
    return std::nullopt;
  }

  const std::int64_t stacks = ceil_div(plan.matrices, ceil_div(tuning.stack_bytes, bytes));
  const std::int64_t height = ceil_div(plan.matrices, stacks);
  plan.stack_matrices = static_cast<int>(height);
  plan.stacks = {{stacks, {height * bytes, height * bytes, height}}};
  append_axes(plan.stacks, std::span(copy.axes).subspan(are_adjacent ? 3 : 2));
  if (!fits_narrow_index(plan.stacks)) return std::nullopt;
  return plan;
}

}  // namespace strideguard::detail
