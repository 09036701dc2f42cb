#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <span>
#include <vector>

#include <strideguard/layout.hpp>
#include <strideguard/overlap.hpp>

// Both questions come down to a bounded knapsack: is there a choice of 0 <= x[i] <= steps[i] with
//   target - slack <= sum(stride[i] * x[i]) <= target?
// That is NP-hard, but real strides nest, so trying the largest first leaves few choices.

namespace strideguard {
namespace {

constexpr int max_search_steps = 100'000;

struct Term {
  std::int64_t stride;
  std::int64_t steps;
};

/// A view has less than 2^61 elements, so at most 60 axes that are longer than 1.
constexpr std::size_t max_terms = 120;

/// On the stack, since views that interleave without overlap make a valid launch.
class Terms {
 public:
  Terms() {}  // NOLINT(modernize-use-equals-default): `count_` spares clearing the array.

  void add(const View& view, std::int64_t scale) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (!detail::stride_matters(view, axis)) continue;
      terms_[count_++] = {std::abs(view.strides()[axis]) * scale, view.shape()[axis] - 1};
    }
  }

  std::span<Term> sorted() {
    const std::span<Term> terms(terms_.data(), count_);
    std::ranges::sort(terms, {}, &Term::stride);
    return terms;
  }

 private:
  std::array<Term, max_terms> terms_;
  std::size_t count_ = 0;
};

class Search {
 public:
  Search() {}  // NOLINT(modernize-use-equals-default): solve() sets each level that it uses.

  /// For terms in the order of their strides.
  Overlap solve(std::span<const Term> terms, std::int64_t target, std::int64_t slack) {
    std::size_t count = 0;
    for (const Term& term : terms) {
      if (term.stride == 0) continue;
      if (count == 0 || levels_[count - 1].stride != term.stride) {
        const Level below = count == 0 ? Level{} : levels_[count - 1];
        levels_[count++] = {term.stride, 0, below.reach, std::gcd(below.divisor, term.stride)};
      }
      levels_[count - 1].steps += term.steps;
      levels_[count - 1].reach += term.stride * term.steps;
    }
    slack_ = slack;
    return target < 0 ? Overlap::no : descend(count, target);
  }

 private:
  /// One stride, with the largest sum and the common divisor of it and all smaller ones.
  struct Level {
    std::int64_t stride;
    std::int64_t steps;
    std::int64_t reach;
    std::int64_t divisor;
  };

  Overlap descend(std::size_t levels_left, std::int64_t target) {
    if (levels_left == 0) return target <= slack_ ? Overlap::yes : Overlap::no;
    const Level& level = levels_[levels_left - 1];
    if (target % level.divisor > slack_) return Overlap::no;
    const std::int64_t reach_below = level.reach - level.stride * level.steps + slack_;
    for (std::int64_t x = std::min(level.steps, target / level.stride);
         x >= 0 && target - x * level.stride <= reach_below; --x) {
      if (--budget_ < 0) return Overlap::undecided;
      const Overlap found = descend(levels_left - 1, target - x * level.stride);
      if (found != Overlap::no) return found;
    }
    return Overlap::no;
  }

  std::array<Level, max_terms> levels_;
  std::int64_t slack_ = 0;
  int budget_ = max_search_steps;
};

bool may_share_memory(Device a, Device b) {
  return a == b || a == Device::managed() || b == Device::managed();
}

}  // namespace

Overlap overlap(const View& a, const View& b) {
  if (a.empty() || b.empty() || !may_share_memory(a.device(), b.device())) return Overlap::no;
  if (!detail::ranges_meet(a, b)) return Overlap::no;
  // Walk up from a's first byte and down from b's last: they overlap if the walks can meet.
  const std::uintptr_t distance =
      (b.address() + b.byte_range().end - 1) - (a.address() + a.byte_range().begin);
  Terms terms;
  terms.add(a, a.element_size());
  terms.add(b, b.element_size());
  return Search().solve(terms.sorted(), static_cast<std::int64_t>(distance),
                        a.element_size() + b.element_size() - 2);
}

Overlap self_overlap(const View& view) {
  if ((view.traits().bits & detail::Traits::may_overlap_itself) == 0) return Overlap::no;
  Terms terms;
  terms.add(view, 1);
  const std::span<Term> axes = terms.sorted();

  // Two indices collide if the largest-stride axis on which they differ, by 1 or more, is undone
  // by the smaller ones, which can each differ in either direction.
  Search search;
  std::int64_t reach = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Term axis = axes[i];
    if (axis.stride == 0) return Overlap::yes;
    if (axis.stride <= reach) {
      axes[i].steps = axis.steps - 1;
      const Overlap found = search.solve(axes.first(i + 1), reach - axis.stride, 0);
      if (found != Overlap::no) return found;
    }
    axes[i].steps = 2 * axis.steps;
    reach += axis.stride * axis.steps;
  }
  return Overlap::no;
}

bool same_elements(const View& a, const View& b) {
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.rank() != b.rank()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape()[axis] != b.shape()[axis]) return false;
    if (a.strides()[axis] != b.strides()[axis] && detail::stride_matters(a, axis)) return false;
  }
  return may_share_memory(a.device(), b.device());
}

void detail::for_each_meeting_pair(std::span<const View* const> views,
                                   const std::function<bool(std::size_t, std::size_t)>& visit) {
  std::vector<std::pair<std::uintptr_t, std::size_t>> starts;
  starts.reserve(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i] == nullptr || views[i]->empty()) continue;
    starts.emplace_back(views[i]->address() + views[i]->byte_range().begin, i);
  }
  std::ranges::sort(starts);
  for (auto first = starts.begin(); first != starts.end(); ++first) {
    const auto bytes = static_cast<std::uintptr_t>(views[first->second]->byte_range().size());
    for (auto next = first + 1; next != starts.end() && next->first - first->first < bytes;
         ++next) {
      const auto [a, b] = std::minmax(first->second, next->second);
      if (!visit(a, b)) return;
    }
  }
}

}  // namespace strideguard
