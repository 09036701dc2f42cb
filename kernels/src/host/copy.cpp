#include <cstring>

#include "copy_plan.hpp"
#include "executors.hpp"
#include "host/walk.hpp"
#include "tuning.hpp"

namespace strideguard::detail {
namespace {

constexpr auto to = CopyPlan::to;
constexpr auto from = CopyPlan::from;

template <std::int64_t WordBytes>
void copy_row(std::byte* destination, const std::byte* source, const Axis<2>& row) {
  if (row.strides[to] == WordBytes && row.strides[from] == WordBytes) {
    std::memcpy(destination, source, row.size * WordBytes);
    return;
  }
  for (std::int64_t i = 0; i < row.size; ++i) {
    std::memcpy(destination + i * row.strides[to], source + i * row.strides[from], WordBytes);
  }
}

template <std::int64_t WordBytes>
void copy_words(const CopyPlan& plan) {
  Axes<2> rows = plan.axes;
  rows.front().size = 1;
  for_each_position(rows, [&](const auto& at) {
    copy_row<WordBytes>(plan.destination + at[to], plan.source + at[from], plan.axes.front());
  });
}

// A tile's source lines stay in the cache until each of their words has been used.
template <std::int64_t WordBytes>
void copy_tiles(const CopyPlan& plan) {
  constexpr std::int64_t side = tuning::tile_side(WordBytes);
  const Axis<2>& along = plan.axes[0];
  const Axis<2>& down = plan.axes[1];
  for_each_position(tile_axes(plan), [&](const auto& at) {
    const Axis<2> row{std::min(side, along.size - at[CopyPlan::first_column]), along.strides};
    const std::int64_t rows = std::min(side, down.size - at[CopyPlan::first_row]);
    for (std::int64_t i = 0; i < rows; ++i) {
      copy_row<WordBytes>(plan.destination + at[to] + i * down.strides[to],
                          plan.source + at[from] + i * down.strides[from], row);
    }
  });
}

}  // namespace

void copy_on_host(const CopyPlan& plan) {
  with_word_type(plan.word_bytes, [&](auto word) {
    if (plan.strategy == CopyPlan::Strategy::tiles) {
      copy_tiles<sizeof(word)>(plan);
    } else {
      copy_words<sizeof(word)>(plan);
    }
  });
}

}  // namespace strideguard::detail
