#pragma once

#include <cstdint>

#include "reduce/exact/destination.hpp"
#include "reduce/exact/expansion.hpp"
#include "reduce/exact/plan.hpp"
#include "reduce/exact/single_terms.hpp"

// All of a GPU's second pass but for its atomics, so that host tests can run it. A warp takes a
// slice of one output's terms.

namespace strideguard::detail {

/// Where the warps that share an output meet. The last to arrive rounds it.
struct Slot {
  fixed_point::Number number;
  std::int64_t arrivals;
};

struct Slice {
  std::int64_t begin;
  std::int64_t end;
};

/// Part `index` of `parts`, cut where a warp's loads stay aligned. Late parts may be empty.
constexpr Slice slice_of(std::int64_t terms, std::int64_t index, std::int64_t parts) {
  const std::int64_t size = round_up(ceil_div(terms, parts), tuning::warp_threads);
  return {lesser(index * size, terms), lesser((index + 1) * size, terms)};
}

/// Few outputs are each shared by many warps, as far as there are slots to meet in.
constexpr std::int64_t warps_per_output(std::int64_t unsettled, std::int64_t slots,
                                        std::int64_t warps) {
  return unsettled <= slots ? warps / unsettled : 1;
}

/// Every kernel of the first pass has a copy of the second, which had better be compact.
enum class Loops : std::uint8_t { compact, typed };

template <class Index>
class SecondPass {
 public:
  explicit SecondPass(const Reduction& reduction)
      : terms(reduction.terms()),
        count(reduction.second_passes),
        products_round_(reduction.is_dot && reduction.dtype == Dtype::float64),
        source_(reduction),
        offsets_(reduction.outputs),
        destination_(reduction) {}

  /// One lane's share of a slice of at most fixed_point::terms_between_carries terms.
  template <Loops Kind, class Sink>
  STRIDEGUARD_HOST_DEVICE void add_lane(std::int64_t output, Slice slice, int lane,
                                        const Sink& sink) const {
    const auto row = source_.row(0, offsets_(static_cast<Index>(output)), 1);
    Expansion sum;
    const Share<Index> share{static_cast<Index>(slice.begin + lane), tuning::warp_threads,
                             static_cast<Index>(slice.end)};
    const auto add = [&]<class Real>(Real x, Real y) {
      if constexpr (std::is_same_v<Real, float>) {
        sum.add_product(x, y, sink);
      } else {
        sum.add_product(x, y, products_round_, sink);
      }
    };
    if constexpr (Kind == Loops::typed) {
      source_.for_each_term(row, share, add);
    } else {
      source_.for_each_term_compactly(row, share, add);
    }
    sum.flush(sink);
  }

  STRIDEGUARD_HOST_DEVICE void finish(std::int64_t output, fixed_point::Word* number) const {
    destination_.put(offsets_(static_cast<Index>(output)),
                     fixed_point::round(number, destination_.format));
  }

  std::int64_t terms;   ///< Of each output.
  std::int64_t* count;  ///< The caller's counter, or null.

 private:
  bool products_round_;
  SingleTerms<Index> source_;
  Indexer<4, Index> offsets_;
  Destination destination_;
};

/// The second pass that a first pass takes with it. Outputs that are cut into chunks leave it no
/// terms, and may have more than that pass's index can count.
template <class Index>
SecondPass<Index> second_pass_on_the_spot(const ExactPlan& plan) {
  if (plan.first.chunks == 1) return SecondPass<Index>(plan);
  Reduction idle = plan;
  idle.reduced = {{0, {}}};
  return SecondPass<Index>(idle);
}

}  // namespace strideguard::detail
