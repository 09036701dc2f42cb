#include <algorithm>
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

class Search {
 public:
  Overlap solve(std::vector<Term> terms, std::int64_t target, std::int64_t slack) {
    std::ranges::sort(terms, {}, &Term::stride);
    levels_.clear();
    for (const Term& term : terms) {
      if (term.stride == 0) continue;
      if (levels_.empty() || levels_.back().stride != term.stride) {
        const Level below = levels_.empty() ? Level{} : levels_.back();
        levels_.push_back({term.stride, 0, below.reach, std::gcd(below.divisor, term.stride)});
      }
      levels_.back().steps += term.steps;
      levels_.back().reach += term.stride * term.steps;
    }
    slack_ = slack;
    return target < 0 ? Overlap::no : descend(levels_.size(), target);
  }

 private:
  /// One stride, with the largest sum and the common divisor of it and all smaller ones.
  struct Level {
    std::int64_t stride = 0;
    std::int64_t steps = 0;
    std::int64_t reach = 0;
    std::int64_t divisor = 0;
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

  std::vector<Level> levels_;
  std::int64_t slack_ = 0;
  int budget_ = max_search_steps;
};

void append_terms(const View& view, std::int64_t scale, std::vector<Term>& terms) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (!detail::stride_matters(view, axis)) continue;
    terms.push_back({std::abs(view.strides()[axis]) * scale, view.shape()[axis] - 1});
  }
}

bool may_share_memory(Device a, Device b) {
  return a == b || a == Device::managed() || b == Device::managed();
}

}  // namespace

Overlap overlap(const View& a, const View& b) {
  if (a.empty() || b.empty() || !may_share_memory(a.device(), b.device())) return Overlap::no;
  // Walk up from a's first byte and down from b's last: they overlap if the walks can meet.
  const std::uintptr_t distance =
      (b.address() + b.byte_range().end - 1) - (a.address() + a.byte_range().begin);
  const std::int64_t longest = a.byte_range().size() + b.byte_range().size() - 2;
  if (distance > static_cast<std::uintptr_t>(longest)) return Overlap::no;

  std::vector<Term> terms;
  append_terms(a, a.element_size(), terms);
  append_terms(b, b.element_size(), terms);
  return Search().solve(std::move(terms), static_cast<std::int64_t>(distance),
                        a.element_size() + b.element_size() - 2);
}

Overlap self_overlap(const View& view) {
  if (view.is_contiguous()) return Overlap::no;
  std::vector<Term> axes;
  append_terms(view, 1, axes);
  std::ranges::sort(axes, {}, &Term::stride);
  if (axes.front().stride == 0) return Overlap::yes;

  // Two indices collide if the largest-stride axis on which they differ, by 1 or more, is undone
  // by the smaller ones, which can each differ in either direction.
  Search search;
  std::vector<Term> smaller;
  std::int64_t reach = 0;
  for (const Term& axis : axes) {
    if (axis.stride <= reach) {
      std::vector<Term> terms = smaller;
      terms.push_back({axis.stride, axis.steps - 1});
      const Overlap found = search.solve(std::move(terms), reach - axis.stride, 0);
      if (found != Overlap::no) return found;
    }
    smaller.push_back({axis.stride, 2 * axis.steps});
    reach += axis.stride * axis.steps;
  }
  return Overlap::no;
}

bool same_elements(const View& a, const View& b) {
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (detail::stride_matters(a, axis) && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return may_share_memory(a.device(), b.device());
}

}  // namespace strideguard
