#include "reduce/exact/host/exact.hpp"

#include <atomic>
#include <mutex>
#include <vector>

#include "common/default_float_mode.hpp"
#include "common/parallel.hpp"
#include "reduce/exact/destination.hpp"
#include "reduce/exact/fixed_point.hpp"
#include "reduce/exact/host/dense_pass.hpp"
#include "reduce/exact/host/tiling.hpp"

namespace strideguard::detail {
namespace {

using Place = Tiling::Place;
using Enclosures = std::array<OffsetInterval, tuning::host_tile>;

/// Adds every term of an output to a fixed-point number.
class FixedPointPass {
 public:
  FixedPointPass(const Reduction& reduction, const HostOptions& options)
      : tiling_(reduction, *options.kernels, {}),
        products_round_(reduction.is_dot && reduction.dtype == Dtype::float64) {}

  fixed_point::Number sum(const Place& output, int threads) const {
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

 private:
  fixed_point::Number sum_steps(const Place& output, std::int64_t begin, std::int64_t end) const {
    constexpr std::int64_t steps_between_carries =
        fixed_point::terms_between_carries / tuning::host_tile;
    fixed_point::Number number{};
    const fixed_point::Plain sink{number.data()};
    Tiling::Buffers buffers;
    for (std::int64_t step = begin; step < end; ++step) {
      const auto [x, y, count] = tiling_.load(output, step, buffers);
      if (products_round_) {
        for (int i = 0; i < count; ++i) fixed_point::add_product(x[i], y[i], sink);
      } else {
        for (int i = 0; i < count; ++i) fixed_point::add(y != nullptr ? x[i] * y[i] : x[i], sink);
      }
      if ((step + 1) % steps_between_carries == 0) fixed_point::carry(number.data());
    }
    return number;
  }

  Tiling tiling_;
  bool products_round_;
};

TilePrecision precision_for(const Reduction& reduction) {
  if (reduction.dtype == Dtype::float64) return TilePrecision::rounded_products;
  return reduction.value_dtype == Dtype::float64 ? TilePrecision::two_words
                                                 : TilePrecision::one_word;
}

class HostExact {
 public:
  HostExact(const Reduction& reduction, const HostOptions& options)
      : reduction_(reduction),
        kernels_(*options.kernels),
        threads_(
            count_threads(options.threads, count_positions(reduction.outputs) * reduction.terms())),
        precision_(precision_for(reduction)),
        dense_pass_(reduction, *options.dense_kernels),
        tiling_(reduction, kernels_, {.may_cross = true, .may_be_dense = dense_pass_.is_usable()}),
        second_pass_(reduction, options),
        destination_(reduction) {}

  void run() {
    const bool has_places_to_share =
        threads_ == 1 || tiling_.places() >= threads_ * tuning::host_tasks_per_thread / 2;
    has_places_to_share ? share_places() : share_steps();
    if (reduction_.second_passes != nullptr) *reduction_.second_passes += second_passes_;
  }

 private:
  void share_places() {
    in_parallel(threads_, tiling_.places(), [&](std::int64_t begin, std::int64_t end) {
      Enclosures totals;
      for (std::int64_t index = begin; index < end; ++index) {
        const Place place = tiling_.place(index);
        enclose(place, 0, tiling_.steps(), totals);
        for (int i = 0; i < place.outputs; ++i) {
          if (!settle(tiling_.output(place, i), totals[i])) redo(tiling_.output(place, i), 1);
        }
      }
    });
  }

  void share_steps() {
    std::vector<Enclosures> totals(tiling_.places());
    std::mutex mutex;
    const std::int64_t steps = tiling_.steps();
    in_parallel(threads_, tiling_.places() * steps, [&](std::int64_t begin, std::int64_t end) {
      Enclosures part;
      for (std::int64_t index = begin / steps; index * steps < end; ++index) {
        const Place place = tiling_.place(index);
        enclose(place, std::max<std::int64_t>(begin - index * steps, 0),
                lesser(end - index * steps, steps), part);
        const std::scoped_lock lock(mutex);
        for (int i = 0; i < place.outputs; ++i) totals[index][i].merge(part[i]);
      }
    });

    std::vector<Place> unsettled;
    for (std::int64_t index = 0; index < tiling_.places(); ++index) {
      const Place place = tiling_.place(index);
      for (int i = 0; i < place.outputs; ++i) {
        const Place output = tiling_.output(place, i);
        if (!settle(output, totals[index][i])) unsettled.push_back(output);
      }
    }
    const int threads_each =
        std::ssize(unsettled) < threads_ ? count_threads(threads_, reduction_.terms()) : 1;
    in_parallel(threads_each == 1 ? threads_ : 1, std::ssize(unsettled),
                [&](std::int64_t begin, std::int64_t end) {
                  for (std::int64_t i = begin; i < end; ++i) redo(unsettled[i], threads_each);
                });
  }

  /// Sets an enclosure for each of the place's outputs, over these steps.
  void enclose(const Place& place, std::int64_t begin, std::int64_t end, Enclosures& totals) const {
    if (!tiling_.is_dense()) return enclose_tiles(place, begin, end, totals);
    totals[0] = {};
    for (std::int64_t step = begin; step < end; ++step) {
      const auto [x, y, count] = tiling_.locate(place, step);
      totals[0].merge(dense_pass_.enclose(x, y, count));
    }
  }

  void enclose_tiles(const Place& place, std::int64_t begin, std::int64_t end,
                     Enclosures& totals) const {
    Tiling::Buffers buffers;
    TileSums sums;
    std::int64_t step = begin;
    do {
      const bool is_first = step == begin;
      kernels_.clear(sums, tiling_.width());
      for (const std::int64_t last = lesser(step + tuning::host_fold_depth, end); step < last;) {
        const auto [x, y, count] = tiling_.load(place, step++, buffers);
        kernels_.add(sums, x, y, count, precision_);
      }
      if (!tiling_.is_across()) kernels_.fold(sums, tiling_.width(), precision_);
      for (int i = 0; i < place.outputs; ++i) {
        is_first ? void(totals[i] = sums.enclosure(i)) : totals[i].merge(sums.enclosure(i));
      }
    } while (step < end);
  }

  bool settle(const Place& output, const OffsetInterval& total) const {
    std::uint64_t code = 0;
    const bool is_settled = total.settle(destination_.format, code);
    if (is_settled) destination_.put(output.offsets, code);
    return is_settled;
  }

  void redo(const Place& output, int threads) {
    fixed_point::Number number = second_pass_.sum(output, threads);
    destination_.put(output.offsets, fixed_point::round(number.data(), destination_.format));
    second_passes_.fetch_add(1, std::memory_order_relaxed);
  }

  const Reduction& reduction_;
  const TileKernels& kernels_;
  int threads_;
  TilePrecision precision_;
  DensePass dense_pass_;
  Tiling tiling_;
  FixedPointPass second_pass_;
  Destination destination_;
  std::atomic<std::int64_t> second_passes_ = 0;
};

}  // namespace

void exact_on_host(const Reduction& reduction, const HostOptions& options) {
  const DefaultFloatMode mode;
  HostExact(reduction, options).run();
}

void accumulate_on_host(const Reduction& reduction, std::int64_t* state,
                        const HostOptions& options) {
  const DefaultFloatMode mode;
  const int threads = count_threads(options.threads, reduction.terms());
  fixed_point::merge(state, FixedPointPass(reduction, options).sum({{}, 1}, threads).data());
}

}  // namespace strideguard::detail
