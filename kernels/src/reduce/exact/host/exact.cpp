#include "reduce/exact/host/exact.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "common/default_float_mode.hpp"
#include "common/parallel.hpp"
#include "reduce/exact/destination.hpp"
#include "reduce/exact/host/block_pass.hpp"
#include "reduce/exact/host/fixed_point_pass.hpp"

// An output goes through up to three stages, and stops at the first that settles it: the first pass
// with the plain summation, the first pass with the compensated one, and the second pass.

namespace strideguard::detail {
namespace {

using Place = Tiling::Place;

class HostExact {
 public:
  HostExact(const Reduction& reduction, const HostOptions& options)
      : reduction_(reduction),
        kernels_(*options.kernels),
        threads_(
            count_threads(options.threads, count_positions(reduction.outputs) * reduction.terms())),
        summation_(first_summation(reduction)),
        tiling_(reduction, kernels_.lanes),
        second_pass_(reduction, kernels_),
        destination_(reduction) {}

  void run(bool has_first_pass) {
    if (!has_first_pass) {
      redo_all();
    } else if (threads_ == 1 || tiling_.places() >= threads_ * tuning::host_tasks_per_thread / 2) {
      share_places();
    } else {
      share_steps();
    }
    if (reduction_.second_passes != nullptr) *reduction_.second_passes += second_passes_;
  }

 private:
  /// A place, and its outputs that have no result yet, by the indices of their running sums.
  struct Unsettled {
    Place place;
    std::vector<int> outputs;
  };

  /// A pass has large buffers, so it is not kept on the stack.
  std::unique_ptr<BlockPass> make_pass() const {
    return std::make_unique<BlockPass>(reduction_, tiling_, kernels_);
  }

  /// Whether summing the whole place again, compensated, costs less than the second passes that it
  /// may save.
  bool is_worth_compensating(const Unsettled& unsettled) const {
    const auto terms = static_cast<double>(reduction_.terms());
    const double second_pass =
        terms * tuning::host_second_pass_term_cost + tuning::host_second_pass_output_cost;
    return summation_ == HostSummation::plain &&
           static_cast<double>(unsettled.outputs.size()) * second_pass >=
               unsettled.place.outputs() * terms;
  }

  /// Each thread finishes whole places, so a later stage finds short rows still in its cache.
  void share_places() {
    in_parallel(threads_, tiling_.places(), [&](std::int64_t begin, std::int64_t end) {
      const std::unique_ptr<BlockPass> pass = make_pass();
      Unsettled unsettled;
      for (std::int64_t index = begin; index < end; ++index) {
        const Place place = tiling_.place(index);
        if (pass->settle(place, summation_)) {
          put_all(place, pass->codes());
          continue;
        }
        start(unsettled, place);
        put_settled(unsettled, pass->codes());
        if (is_worth_compensating(unsettled)) {
          pass->settle(place, HostSummation::compensated);
          put_settled(unsettled, pass->codes());
        }
        for (const int i : unsettled.outputs) redo(tiling_.output(place, i), 1);
      }
    });
  }

  /// There are too few places for that, so the threads go through each stage together.
  void share_steps() {
    std::vector<Unsettled> places(tiling_.places());
    for (std::int64_t i = 0; i < std::ssize(places); ++i) start(places[i], tiling_.place(i));
    settle_together(places, summation_);
    const auto worthwhile = std::ranges::partition(
        places, [&](const Unsettled& each) { return !is_worth_compensating(each); });
    if (!worthwhile.empty()) settle_together(worthwhile, HostSummation::compensated);

    std::vector<Place> outputs;
    for (const Unsettled& each : places) {
      for (const int i : each.outputs) outputs.push_back(tiling_.output(each.place, i));
    }
    const int threads_each =
        std::ssize(outputs) < threads_ ? count_threads(threads_, reduction_.terms()) : 1;
    in_parallel(threads_each == 1 ? threads_ : 1, std::ssize(outputs),
                [&](std::int64_t begin, std::int64_t end) {
                  for (std::int64_t i = begin; i < end; ++i) redo(outputs[i], threads_each);
                });
  }

  void settle_together(std::span<Unsettled> places, HostSummation summation) const {
    struct Totals {
      std::mutex mutex;
      std::unique_ptr<TileSums> sums;
    };
    std::vector<Totals> totals(places.size());
    const std::int64_t steps = tiling_.steps();
    in_parallel(threads_, std::ssize(places) * steps, [&](std::int64_t begin, std::int64_t end) {
      const std::unique_ptr<BlockPass> pass = make_pass();
      for (std::int64_t index = begin / steps; index * steps < end; ++index) {
        const Place& place = places[index].place;
        const TileSums& part = pass->totals(place, std::max<std::int64_t>(begin - index * steps, 0),
                                            lesser(end - index * steps, steps), summation);
        auto& [mutex, sums] = totals[index];
        const std::scoped_lock lock(mutex);
        const bool is_first = sums == nullptr;
        if (is_first) sums = std::make_unique_for_overwrite<TileSums>();
        pass->merge(part, place.sums(), is_first, *sums);
      }
    });
    const auto codes = std::make_unique_for_overwrite<TileCodes>();
    for (std::size_t index = 0; index < places.size(); ++index) {
      kernels_.settle(*totals[index].sums, HostSummation::compensated, places[index].place.sums(),
                      destination_.format, *codes);
      put_settled(places[index], *codes);
    }
  }

  static void start(Unsettled& unsettled, const Place& place) {
    unsettled.place = place;
    unsettled.outputs.clear();
    for (int layer = 0; layer < place.layers; ++layer) {
      for (int i = 0; i < place.width; ++i) unsettled.outputs.push_back(layer * place.pitch + i);
    }
  }

  void put_all(const Place& place, const TileCodes& codes) const {
    // These are copies, which the compiler need not read again after each store.
    const Destination destination = destination_;
    const Tiling::Offsets strides = tiling_.output_strides();
    for (int layer = 0; layer < place.layers; ++layer) {
      const int first = layer * place.pitch;
      Tiling::Offsets offsets = tiling_.output(place, first).offsets;
      for (const std::uint64_t code : std::span(codes).subspan(first, place.width)) {
        destination.put(offsets, code);
        offsets[Reduction::value] += strides[Reduction::value];
        offsets[Reduction::bound] += strides[Reduction::bound];
      }
    }
  }

  /// Stores the results that are now settled, and takes them off the list.
  void put_settled(Unsettled& unsettled, const TileCodes& codes) const {
    std::erase_if(unsettled.outputs, [&](int i) {
      if (codes[i] == unsettled_code) return false;
      destination_.put(tiling_.output(unsettled.place, i).offsets, codes[i]);
      return true;
    });
  }

  void redo_all() {
    in_parallel(threads_, tiling_.places(), [&](std::int64_t begin, std::int64_t end) {
      Unsettled all;
      for (std::int64_t index = begin; index < end; ++index) {
        start(all, tiling_.place(index));
        for (const int i : all.outputs) redo(tiling_.output(all.place, i), 1);
      }
    });
  }

  void redo(const Place& output, int threads) {
    fixed_point::Number number = second_pass_.sum(output, threads);
    destination_.put(output.offsets, fixed_point::round(number.data(), destination_.format));
    second_passes_.fetch_add(1, std::memory_order_relaxed);
  }

  const Reduction& reduction_;
  const TileKernels& kernels_;
  int threads_;
  HostSummation summation_;
  Tiling tiling_;
  FixedPointPass second_pass_;
  Destination destination_;
  std::atomic<std::int64_t> second_passes_ = 0;
};

}  // namespace

void exact_on_host(const Reduction& reduction, const HostOptions& options) {
  const DefaultFloatMode mode;
  HostExact(reduction, options).run(options.may_round_upwards && can_round_upwards());
}

void accumulate_on_host(const Reduction& reduction, std::int64_t* state,
                        const HostOptions& options) {
  const DefaultFloatMode mode;
  const int threads = count_threads(options.threads, reduction.terms());
  fixed_point::merge(state, FixedPointPass(reduction, *options.kernels).sum({}, threads).data());
}

}  // namespace strideguard::detail
