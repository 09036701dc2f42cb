#include <algorithm>
#include <deque>
#include <utility>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/inference.hpp>
#include <strideguard/layout.hpp>

#include "prove/launch_context.hpp"
#include "summary/parameters.hpp"

// The contract for one launch, found by generate and test.
//
// A flagged tensor has to be contiguous, and a scalar that holds one of its strides has to follow.
// A scalar is a candidate if it only multiplies an index, and equals a stride. For a broadcast
// x [32, 32] with strides (0, 0) and `pitch = 0`, that gives two candidates: pitch is the stride of
// axis 0, or of axis 1. Each is tested by judging a launch that meets it. Only pitch = 32 walks a
// contiguous x to its end, so the contract declares axis 0.

namespace strideguard::ir {
namespace {

using detail::concat;

/// A scalar that holds a stride of a tensor that is copied: that of one of these axes.
struct Stale {
  Pitch pitch;
  std::vector<int> axes;
};

class ContractSearch {
 public:
  ContractSearch(const Summary& summary, const Launch& launch, std::span<const std::string> names,
                 std::span<const std::string> waived)
      : summary_(summary),
        launch_(launch),
        names_(names),
        waived_(waived),
        is_copied_(names.size()) {}

  LaunchContract find() {
    const Judgement before = judge(summary_, launch_);
    std::vector<bool> is_flagged(names_.size());
    for (const Ruling& ruling : before.rulings) {
      if (!ruling.is_error() || is_waived(ruling.argument)) continue;
      const View* view = view_of(ruling.argument);
      is_flagged[ruling.argument] = true;
      is_copied_[ruling.argument] =
          view != nullptr && (!view->is_contiguous() || ruling.rule == Rule::alignment);
      is_ambiguous_ |= ruling.is_ambiguous;
    }
    copy_owners_of_strides(is_flagged);
    if (std::ranges::count(is_copied_, true) == 0)
      return none_because("no tensor's layout is the cause");
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (is_copied_[i] && summary_.parameters[i].is_shared) {
        return none_because(
            concat(names_[i],
                   " is written atomically or through loaded indices, so other work may be using "
                   "it and would not see a copy"));
      }
    }
    for (const Pitch& shift : summary_.shifts) {
      if (is_copied_[shift.pointer] && may_hold_stride(shift)) {
        return none_because(concat(names_[shift.scalar], " is an offset into ",
                                   names_[shift.pointer],
                                   " that may have been worked out from its strides"));
      }
    }
    may_follow_memory_ = may_follow_memory();
    return choose_axes(stale_strides());
  }

 private:
  static LaunchContract none_because(std::string reason) {
    return {.parameters = {}, .obstacle = std::move(reason)};
  }
  const View* view_of(std::size_t pointer) const { return launch_.arguments[pointer].view; }
  bool is_waived(std::size_t pointer) const {
    return std::ranges::count(waived_, names_[pointer]) > 0;
  }

  /// The axes whose stride a pitch equals, if it can be replaced without changing anything else.
  std::vector<int> axes_of(const Pitch& pitch) const {
    const View* view = view_of(pitch.pointer);
    if (view == nullptr || view->element_size() % pitch.unit != 0) return {};
    return axes_matching(summary_, launch_, pitch);
  }

  bool may_hold_stride(const Pitch& shift) const {
    return summary_.parameters[shift.scalar].only_addresses &&
           launch_.arguments[shift.scalar].integer != 0 &&
           shift.unit <= view_of(shift.pointer)->element_size();
  }

  /// Whether the kernel may be written for the order in which a copied tensor lies in memory.
  bool may_follow_memory() const {
    LaunchContext context(summary_, launch_);
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (is_copied_[i] && !view_of(i)->is_contiguous() && detail::is_dense(*view_of(i)) &&
          reaches_end(context, i))
        return true;
    }
    return false;
  }

  /// A tensor that is walked with another's stride needs that other one copied too.
  void copy_owners_of_strides(std::vector<bool> is_involved) {
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const Pitch& own : summary_.pitches) {
        if (is_copied_[own.pointer] || axes_of(own).empty() ||
            view_of(own.pointer)->is_contiguous())
          continue;
        const auto is_borrowed = [&](const Pitch& other) {
          return other.scalar == own.scalar && is_involved[other.pointer];
        };
        if (std::ranges::none_of(summary_.pitches, is_borrowed)) continue;
        is_copied_[own.pointer] = is_involved[own.pointer] = has_grown = true;
      }
    }
  }

  std::vector<Stale> stale_strides() const {
    std::vector<Stale> stale;
    for (const Pitch& pitch : summary_.pitches) {
      const auto is_same = [&](const Stale& each) { return each.pitch.scalar == pitch.scalar; };
      std::vector<int> axes = axes_of(pitch);
      if (is_copied_[pitch.pointer] && !axes.empty() && std::ranges::none_of(stale, is_same))
        stale.push_back({pitch, std::move(axes)});
    }
    return stale;
  }

  /// Where axes have equal strides, only one choice walks the copy from end to end.
  LaunchContract choose_axes(const std::vector<Stale>& stale) const {
    constexpr std::size_t max_choices = 64;
    std::size_t choices = 1;
    for (const Stale& each : stale) choices = std::min(choices * each.axes.size(), max_choices + 1);
    if (choices == 1) return try_out(stale, 0);
    std::vector<LaunchContract> fitting;
    for (std::size_t choice = 0; choice < choices && choices <= max_choices; ++choice) {
      if (LaunchContract contract = try_out(stale, choice); contract.clears_constants)
        fitting.push_back(std::move(contract));
    }
    return fitting.size() == 1
               ? fitting.front()
               : none_because(
                     "several axes have the same stride, and the code does not show which of them "
                     "an argument is for");
  }

  LaunchContract try_out(const std::vector<Stale>& stale, std::size_t choice) const {
    LaunchContract contract{.parameters = plain_parameters(summary_, names_), .obstacle = {}};
    std::vector<Argument> arguments(launch_.arguments.begin(), launch_.arguments.end());
    std::deque<View> copies;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (!is_copied_[i]) continue;
      const View& view = *view_of(i);
      arguments[i] =
          copies.emplace_back(reinterpret_cast<void*>(known_alignment), view.dtype(), view.shape(),
                              contiguous_strides(view.shape()), view.device());
      contract.parameters[i].layout = {};
      contract.parameters[i].align = summary_.parameters[i].align;
    }
    for (const auto& [pitch, axes] : stale) {
      const int axis = axes[choice % axes.size()];
      choice /= axes.size();
      const View& copy = *arguments[pitch.pointer].view;
      const std::int64_t scale = copy.element_size() / pitch.unit;
      arguments[pitch.scalar] = copy.strides()[axis] * scale;
      contract.parameters[pitch.scalar] = {.name = names_[pitch.scalar],
                                           .role = Role::stride,
                                           .of = {names_[pitch.pointer]},
                                           .axis = axis,
                                           .scale = scale};
    }

    Launch after = launch_;
    after.arguments = arguments;
    LaunchContext context(summary_, after);
    contract.clears_constants = !is_ambiguous_ && (!may_follow_memory_ || is_order_free(context));
    for (const Ruling& ruling : judge(summary_, after).rulings) {
      const std::size_t i = ruling.argument;
      const auto is_replaced = [&](const Pitch& pitch) {
        return pitch.pointer == i && contract.parameters[pitch.scalar].role == Role::stride;
      };
      const bool is_strided =
          view_of(i) != nullptr && !view_of(i)->is_contiguous() && !is_waived(i);
      const bool must_agree =
          is_copied_[i] || is_strided || std::ranges::any_of(summary_.pitches, is_replaced);
      if (must_agree ? !ruling.agrees : ruling.is_error() && !is_waived(i)) {
        return none_because(concat("even with the copies, ", names_[i], " would be ",
                                   ruling.verdict, ": ", ruling.reason));
      }
      if (is_copied_[i])
        contract.clears_constants =
            contract.clears_constants && ruling.verdict == Verdict::safe && reaches_end(context, i);
    }
    if (!contract.clears_constants) distrust_scalars(contract.parameters);
    return contract;
  }

  /// Any that moves an access to a copy could be a stride that was not recognised. If the kernel
  /// may follow memory, one that equals a stride is a sign that it does, whatever it is used for.
  void distrust_scalars(std::vector<Parameter>& parameters) const {
    std::vector<Id> roots;
    for (const Access& access : summary_.accesses) {
      if (is_copied_[access.pointer]) roots.insert(roots.end(), {access.offset, access.condition});
    }
    std::vector<bool> is_distrusted(parameters.size(), is_ambiguous_ || may_follow_memory_);
    for (const Id id : summary_.expressions.cone(roots)) {
      const Node& node = summary_.expressions[id];
      if (node.op == Op::scalar) is_distrusted[node.value] = true;
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (is_distrusted[i] && parameters[i].role == Role::scalar)
        parameters[i].role = Role::undeclared;
    }
  }

  const Summary& summary_;
  const Launch& launch_;
  std::span<const std::string> names_;
  std::span<const std::string> waived_;
  std::vector<bool> is_copied_;
  bool is_ambiguous_ = false;
  bool may_follow_memory_ = false;
};

}  // namespace

LaunchContract launch_contract(const Summary& summary, const Launch& launch,
                               std::span<const std::string> names,
                               std::span<const std::string> waived) try {
  return ContractSearch(summary, launch, names, waived).find();
} catch (const TooLarge&) {
  return {.parameters = {}, .obstacle = "the launch has numbers past 2^61"};
}

}  // namespace strideguard::ir
