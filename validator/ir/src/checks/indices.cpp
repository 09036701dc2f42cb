#include <algorithm>
#include <numeric>
#include <set>

#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

#include "checks/checks.hpp"
#include "limits.hpp"
#include "witness/ranges.hpp"

// Replays an access with the integers that its threads really load. The method is branch and bound.
// A box of threads is done with if its ranges show that none of them makes the access, or that all
// stay inside the view. Any other box is halved, down to single threads, which are evaluated.
//
// An index can be wrong and still land inside the tensor. In `logits[row * 5000 + label]`, a label
// of -100 reads from the row before. So where a thread's ids pick a *slice* of the tensor, and one
// loaded index is all that moves along the slice's outermost axis, the access must stay in it.

namespace strideguard::ir {
namespace {

using detail::concat;

/// The nodes that some roots depend on, through meanings and through the tests of loops.
std::set<Id> deep_cone(const Summary& summary, std::vector<Id> roots) {
  std::set<Id> found;
  while (!roots.empty()) {
    for (const Id id : summary.expressions.cone(std::exchange(roots, {}))) {
      if (!found.insert(id).second) continue;
      const Node& node = summary.expressions[id];
      if (const auto meaning = summary.expressions.meaning_of(id)) roots.push_back(*meaning);
      if (node.op != Op::runs) continue;
      for (const LoopTest& test : summary.loops[node.value].tests)
        roots.insert(roots.end(), {test.first, test.step, test.limit});
    }
  }
  return found;
}

std::optional<std::size_t> variable_of(const Node& node) {
  if (node.op == Op::block) return first_block + node.value;
  if (node.op == Op::thread) return first_thread + node.value;
  if (node.op == Op::counter || node.op == Op::runs) return first_counter + node.value;
  return std::nullopt;
}

/// "labels[3] = -100"
std::string read_text(const LaunchContext& context, const Evaluator::Read& read) {
  const View& view = *context.view(read.pointer);
  std::vector<int> axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int axis) { return -view.strides()[axis]; });
  Dims index = view.shape();
  std::int64_t rest = read.offset / view.element_size();
  for (const int axis : axes) {
    const std::int64_t stride = view.strides()[axis];
    index[axis] = stride > 0 ? std::min(rest / stride, view.shape()[axis] - 1) : 0;
    rest -= index[axis] * stride;
  }
  return concat(context.name(read.pointer), view.rank() > 0 ? detail::shape_text(index) : "", " = ",
                read.value);
}

struct Slice {
  Id index;            ///< The loaded leaf.
  std::int64_t step;   ///< The bytes by which it moves the access.
  std::int64_t bytes;  ///< From one slice to the next.
};

class AccessReplay {
 public:
  AccessReplay(LaunchContext& context, Contents& contents, const Access& access)
      : context_(context),
        summary_(context.summary),
        access_(access),
        view_(context.view(access.pointer)),
        evaluator_(summary_, context.launch, &contents),
        ranges_(summary_, context.launch, contents),
        whole_{Point(first_counter + summary_.loops.size()), {}} {
    whole_.high = whole_.low;
    choose_variables();
    if (view_ != nullptr) find_slice();
  }

  /// Either the loads or the other variables may be what keeps a box in doubt. So each kind takes
  /// its turn to be halved first, with more work allowed in each round.
  std::optional<Ruling> run(std::int64_t& boxes) {
    for (std::int64_t allowed = 256; boxes < limits::boxes; allowed *= 2) {
      const std::int64_t end = std::min(boxes + allowed, limits::boxes);
      std::optional<Ruling> ruling = search(boxes, end);
      if (ruling || boxes < end) return ruling;
      std::swap(variables_, other_order_);
    }
    return std::nullopt;
  }

 private:
  static constexpr std::int64_t max_iterations = std::int64_t{1} << 32;

  std::optional<Ruling> search(std::int64_t& boxes, std::int64_t end) {
    std::vector<Box> waiting{whole_};
    while (!waiting.empty()) {
      if (++boxes >= end) return std::nullopt;
      Box box = std::move(waiting.back());
      waiting.pop_back();
      if (is_proved(box)) continue;
      const auto split = std::ranges::find_if(
          variables_, [&](std::size_t each) { return box.low[each] < box.high[each]; });
      if (split == variables_.end()) {
        std::optional<Ruling> ruling = rule_on_thread(box.low);
        if (!ruling || ruling->is_error()) return ruling;
        continue;
      }
      const std::int64_t low = box.low[*split];
      std::int64_t middle = std::midpoint(low, box.high[*split]);
      // A loop whose end is loaded most often ends early.
      if (box.high[*split] == max_iterations) middle = std::min(middle, 2 * low + 1);
      waiting.push_back(box);
      waiting.back().low[*split] = middle + 1;
      box.high[*split] = middle;
      waiting.push_back(std::move(box));
    }
    return Ruling{.argument = access_.pointer};
  }

  /// One order starts with the variables that a load depends on, and the other ends with them.
  void choose_variables() {
    std::vector<Id> addresses;
    std::set<std::size_t> all;
    for (const Id id : deep_cone(summary_, {access_.offset, access_.condition})) {
      const Node& node = summary_.expressions[id];
      if (node.op == Op::read) addresses.push_back(id);
      if (const std::optional<std::size_t> variable = variable_of(node)) all.insert(*variable);
    }
    std::set<std::size_t> of_loads;
    for (const Id id : deep_cone(summary_, addresses)) {
      if (const auto variable = variable_of(summary_.expressions[id])) of_loads.insert(*variable);
    }
    const Launch& launch = context_.launch;
    for (const std::size_t each : all) {
      if (each < first_counter) {
        whole_.high[each] = (each < first_thread ? launch.grid : launch.block)[each % 3] - 1;
        continue;
      }
      const Affine& counter =
          context_.linearizer().iterations(static_cast<std::int64_t>(each - first_counter)).counter;
      whole_.high[each] = counter.is_open ? max_iterations : counter.high() + 1;
    }
    const auto in_order = [&](bool loads_come_first) {
      std::vector<std::size_t> order(all.begin(), all.end());
      std::ranges::stable_sort(order, {}, [&](std::size_t each) {
        // A loop that loads its end has to wait for the block, and one that does not for the
        // thread.
        const bool is_thread = each >= first_thread && each < first_counter;
        return std::tuple(of_loads.contains(each) != loads_come_first,
                          is_thread == loads_come_first, each >= first_counter);
      });
      return order;
    };
    variables_ = in_order(true);
    other_order_ = in_order(false);
  }

  std::optional<std::int64_t> offset_with(const Point& point, Id leaf, std::int64_t index) {
    evaluator_.move_to(point);
    evaluator_.assume(leaf, index);
    return evaluator_.value(access_.offset);
  }

  /// The offset is probed with each bit of each variable, which shows all the steps of a sum.
  void find_slice() {
    std::vector<Id> leaves = summary_.expressions.cone({access_.offset});
    std::erase_if(leaves, [&](Id id) { return summary_.expressions[id].op != Op::loaded; });
    if (leaves.size() != 1) return;
    const Id leaf = leaves[0];
    const auto [zero, one, two] =
        std::array{offset_with(whole_.low, leaf, 0), offset_with(whole_.low, leaf, 1),
                   offset_with(whole_.low, leaf, 2)};
    if (!zero || !one || !two || *one <= *zero || *two - *one != *one - *zero) return;
    const std::int64_t step = *one - *zero;
    std::vector<std::int64_t> starts{*zero};
    for (const std::size_t variable : variables_) {
      for (std::int64_t value = 1; value <= whole_.high[variable]; value *= 2) {
        Point point = whole_.low;
        point[variable] = value;
        const std::optional<std::int64_t> start = offset_with(point, leaf, 0);
        if (!start) return;
        // A mask may keep a thread from the access, and so its offset from meaning anything.
        const bool may_be_masked = variable >= first_thread;
        if (!may_be_masked || evaluator_.value(access_.condition) != 0) starts.push_back(*start);
      }
    }
    for (int axis = 0; axis < view_->rank(); ++axis) {
      const std::int64_t bytes = view_->strides()[axis] * view_->element_size();
      if (!detail::stride_matters(*view_, axis) || bytes <= (slice_ ? slice_->bytes : step))
        continue;
      const auto is_at_start = [&](std::int64_t start) {
        return start >= 0 && start % bytes < step;
      };
      const auto is_elsewhere = [&](std::int64_t start) { return start / bytes != *zero / bytes; };
      if (std::ranges::all_of(starts, is_at_start) && std::ranges::any_of(starts, is_elsewhere))
        slice_ = {leaf, step, bytes};
    }
  }

  bool is_proved(const Box& box) {
    ranges_.move_to(box);
    if (ranges_.value(access_.condition).is_false()) return true;
    if (view_ == nullptr) return false;
    const Bounds offset = ranges_.value(access_.offset);
    const ByteRange range = view_->byte_range();
    const bool is_aligned = offset.zeros >= std::countr_zero<std::uint64_t>(access_.align) &&
                            view_->address() % access_.align == 0;
    if (!is_aligned || offset.low < range.begin || offset.high > range.end - access_.width)
      return false;
    if (slice_) {
      const Bounds index = ranges_.value(slice_->index);
      if (index.low < 0 || index.high >= slice_->bytes / slice_->step) return false;
    }
    return detail::is_dense(*view_) ||
           is_within(*view_, offset.low, offset.high - offset.low + access_.width) == true;
  }

  std::optional<Ruling> rule_on_thread(const Point& point) {
    Ruling safe{.argument = access_.pointer};
    evaluator_.move_to(point);
    const std::optional<std::int64_t> offset = evaluator_.value(access_.offset);
    std::vector<Evaluator::Read> reads(evaluator_.reads().begin(), evaluator_.reads().end());
    const std::optional<std::int64_t> is_made = evaluator_.value(access_.condition);
    if (is_made == 0) return safe;
    if (!offset) return std::nullopt;
    if (reads.empty()) reads.assign(evaluator_.reads().begin(), evaluator_.reads().end());

    std::optional<Ruling> fault = find_fault_at(context_, evaluator_, access_, point);
    const auto start = slice_ && !fault ? offset_with(point, slice_->index, 0) : std::nullopt;
    if (start && floor_divide(*offset, slice_->bytes) != floor_divide(*start, slice_->bytes)) {
      fault = witnessed(context_, access_, point, *offset, Rule::out_of_bounds,
                        "outside the row that its position picks");
    }
    if (!fault) {
      const bool is_inside = is_within(*view_, *offset, access_.width).has_value();
      return is_inside ? std::optional(safe) : std::nullopt;
    }
    if (!is_made) return std::nullopt;
    if (fault->rule == Rule::layout) fault->rule = Rule::out_of_bounds;
    fault->is_of_loaded_index = true;
    constexpr std::size_t max_shown = 2;
    for (std::size_t i = 0; i < std::min(reads.size(), max_shown); ++i) {
      fault->reason += concat(i == 0 ? ", after it has loaded " : " and ",
                              read_text(context_, reads[reads.size() - 1 - i]));
    }
    return fault;
  }

  LaunchContext& context_;
  const Summary& summary_;
  const Access& access_;
  const View* view_;
  Evaluator evaluator_;
  RangeEvaluator ranges_;
  Box whole_;
  std::vector<std::size_t> variables_;  ///< In the order in which they are halved.
  std::vector<std::size_t> other_order_;
  std::optional<Slice> slice_;
};

}  // namespace

std::optional<Ruling> Replay::rule_on(const Access& access) {
  if (!context_.launch.read) return std::nullopt;
  const std::set<Id> nodes = deep_cone(context_.summary, {access.offset, access.condition});
  const auto is_read = [&](Id id) { return context_.summary.expressions[id].op == Op::read; };
  if (std::ranges::none_of(nodes, is_read)) return std::nullopt;
  return AccessReplay(context_, contents_, access).run(boxes_);
}

}  // namespace strideguard::ir
