#include "reduce/exact/host/block_pass.hpp"

#include <algorithm>
#include <array>
#include <cfenv>
#include <memory>

namespace strideguard::detail {
namespace {

/// Out of line and free of arithmetic, so that a compiler has none to move across the changes.
template <class Work>
[[gnu::noinline]] void while_rounding_upwards(const Work& work) {
  std::fesetround(FE_UPWARD);
  work();
  std::fesetround(FE_TONEAREST);
}

/// A block of rows adds to each running sum once, and a block of columns once for each band.
std::int64_t count_steps_per_fold(const Tiling::Shape& shape) {
  if (shape.kind != BlockKind::columns) return tuning::host_fold_depth;
  return ceil_div(tuning::host_fold_depth, ceil_div(shape.max_lines, tuning::host_band));
}

}  // namespace

bool can_round_upwards() {
  static const bool can = [] {
    const std::array<float, tuning::host_max_lanes> terms{1.0F, 0x1p-80F};
    const TermBlock::Input x{reinterpret_cast<const std::byte*>(terms.data())};
    const TermBlock block{BlockKind::whole, Dtype::float32, tuning::host_max_lanes, 1, x, {}};
    const auto sums = std::make_unique_for_overwrite<TileSums>();
    while_rounding_upwards([&] { tile_kernels().front().add_plain(block, {*sums, 0, true}); });
    return sums->words[0][0] > 1;
  }();
  return can;
}

HostSummation first_summation(const Reduction& reduction) {
  const bool has_float64 =
      reduction.dtype == Dtype::float64 || reduction.value_dtype == Dtype::float64;
  return has_float64 ? HostSummation::compensated : HostSummation::plain;
}

BlockPass::BlockPass(const Reduction& reduction, const Tiling& tiling, const TileKernels& kernels)
    : tiling_(tiling),
      kernels_(kernels),
      format_(info(reduction.value_dtype).format),
      steps_per_fold_(count_steps_per_fold(tiling.shape())),
      reader_(reduction, tiling.shape(), kernels) {}

bool BlockPass::settle(const Tiling::Place& place, HostSummation summation) {
  const std::int64_t steps = tiling_.steps();
  if (steps == 0) {
    std::fill_n(codes_.begin(), place.sums(), 0);
    return true;
  }
  if (steps > steps_per_fold_) {
    return kernels_.settle(totals(place, 0, steps, summation), HostSummation::compensated,
                           place.sums(), format_, codes_);
  }
  while_rounding_upwards([&] { sum_steps(place, 0, steps, summation); });
  return kernels_.settle(sums_, summation, place.sums(), format_, codes_);
}

const TileSums& BlockPass::totals(const Tiling::Place& place, std::int64_t begin, std::int64_t end,
                                  HostSummation summation) {
  while_rounding_upwards([&] {
    for (std::int64_t step = begin; step < end; step += steps_per_fold_) {
      sum_steps(place, step, lesser(step + steps_per_fold_, end), summation);
      kernels_.fold(sums_, summation, place.sums(), step == begin, totals_);
    }
  });
  return totals_;
}

void BlockPass::merge(const TileSums& part, int count, bool is_first, TileSums& totals) const {
  while_rounding_upwards(
      [&] { kernels_.fold(part, HostSummation::compensated, count, is_first, totals); });
}

void BlockPass::sum_steps(const Tiling::Place& place, std::int64_t begin, std::int64_t end,
                          HostSummation summation) {
  auto* const add =
      summation == HostSummation::plain ? kernels_.add_plain : kernels_.add_compensated;
  for (std::int64_t step = begin; step < end; ++step) {
    Tiling::Step elements = tiling_.step(place, step);
    for (int layer = 0; layer < place.layers; ++layer) {
      if (layer > 0) tiling_.next_layer(elements);
      add(reader_.read(elements), {sums_, layer * place.pitch, step == begin});
    }
  }
}

}  // namespace strideguard::detail
