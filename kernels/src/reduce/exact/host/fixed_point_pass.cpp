#include "reduce/exact/host/fixed_point_pass.hpp"

#include <algorithm>
#include <mutex>

#include "common/parallel.hpp"

namespace strideguard::detail {

FixedPointPass::FixedPointPass(const Reduction& reduction, const TileKernels& kernels)
    : reduction_(reduction),
      kernels_(kernels),
      tiling_(Tiling::of_one_output(reduction, tuning::host_min_scalar_run)) {}

fixed_point::Number FixedPointPass::sum(const Tiling::Place& output, int threads) const {
  if (threads == 1) return sum_steps(output, 0, tiling_.steps());
  fixed_point::Number total{};
  std::mutex mutex;
  in_parallel(threads, tiling_.steps(), [&](std::int64_t begin, std::int64_t end) {
    const fixed_point::Number part = sum_steps(output, begin, end);
    const std::scoped_lock lock(mutex);
    fixed_point::merge(total.data(), part.data());
  });
  return total;
}

fixed_point::Number FixedPointPass::sum_steps(const Tiling::Place& output, std::int64_t begin,
                                              std::int64_t end) const {
  constexpr std::int64_t steps_between_carries =
      fixed_point::terms_between_carries / tuning::host_block;
  fixed_point::Number number{};
  for (std::int64_t index = begin; index < end; ++index) {
    const Tiling::Step step = tiling_.step(output, index);
    for (int line = 0; line < step.lines; ++line) {
      for (int first = 0; first < step.run; first += tuning::host_tile) {
        add_terms(step, line, first, std::min(step.run - first, tuning::host_tile), number);
      }
    }
    if ((index + 1) % steps_between_carries == 0) fixed_point::carry(number.data());
  }
  return number;
}

/// Adds up to a Tile of terms from one line.
void FixedPointPass::add_terms(const Tiling::Step& step, int line, int first, int count,
                               fixed_point::Number& number) const {
  const auto widen = [&](std::size_t input, Tile& tile) {
    const std::int64_t stride = tiling_.shape().run.strides[input];
    const std::int64_t offset = line * tiling_.shape().lines.strides[input] + first * stride;
    kernels_.widen(step.first[input] + offset, stride, reduction_.input_dtypes[input], count, tile);
  };
  const fixed_point::Plain sink{number.data()};
  Tile x;
  widen(Reduction::x, x);
  if (!reduction_.is_dot) {
    for (int i = 0; i < count; ++i) fixed_point::add(x[i], sink);
    return;
  }
  Tile y;
  widen(Reduction::y, y);
  if (reduction_.dtype == Dtype::float64) {
    for (int i = 0; i < count; ++i) fixed_point::add_product(x[i], y[i], sink);
  } else {
    for (int i = 0; i < count; ++i) fixed_point::add(x[i] * y[i], sink);
  }
}

}  // namespace strideguard::detail
