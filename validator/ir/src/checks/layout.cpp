#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

#include "checks/checks.hpp"
#include "checks/layout_text.hpp"
#include "limits.hpp"

// Judges the layout of each tensor. The origins say which scalars would be different in the
// contiguous launch, and prove/follow.hpp proves that the accesses follow the strides. A tensor
// with no such proof is `suspect`, unless the kernel is indifferent to order (elementwise.cpp).
//
// A scalar of unknown origin may be a stride if it equals one, and does nothing but scale an index.
// If the proof succeeds once it is taken for that stride, the launch goes on, but it is
// `undecided`. For example, with x.stride(0) = 288, `x[row * pitch + col]` is
//   safe        for pitch = x.stride(0)
//   undecided   for a pitch of 288 that the launching function was handed
//   suspect     for a literal 288
//
// A scalar that is derived from a layout, such as `x.stride(0) // 2`, has a value in the contiguous
// launch that nobody knows. No proof holds for the accesses that it moves.

namespace strideguard::ir {
namespace {

using detail::concat;

class LayoutJudge {
 public:
  explicit LayoutJudge(LaunchContext& context)
      : context_(context), summary_(context.summary), arguments_(context.launch.arguments) {
    for (std::size_t i = 0; i < arguments_.size(); ++i) origins_.push_back(context.origin(i));
  }

  std::vector<Ruling> rule() {
    std::vector<std::size_t> pointers;
    bool is_plain = true;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const View* view = arguments_[i].view;
      is_plain &= !changes(i) && (view == nullptr || view->is_contiguous());
      if (i < summary_.parameters.size() && view != nullptr && !view->empty() &&
          context_.trust(i) != Trust::layout)
        pointers.push_back(i);
    }
    if (is_plain) return {};
    for (const std::size_t pointer : pointers) guess_strides(pointer);
    std::vector<Ruling> rulings;
    for (const std::size_t pointer : pointers) {
      if (std::optional<Ruling> ruling = rule_on(pointer)) rulings.push_back(std::move(*ruling));
    }
    if (rulings.empty()) return rulings;
    context_.require_one_launch();
    if (!has_misused_stride() && is_order_free(context_)) return {};
    return rulings;
  }

 private:
  /// Whether an argument would have another value in the contiguous launch.
  bool changes(std::size_t i) const {
    return contiguous_value(origins_[i], arguments_, i) != arguments_[i].integer;
  }

  bool is_misused(std::size_t i) const {
    return i < summary_.parameters.size() && changes(i) && !summary_.parameters[i].only_addresses;
  }

  bool has_misused_stride() const {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (is_misused(i)) return true;
    }
    return false;
  }

  /// The value that a stride has in the contiguous launch, as far as one tensor is concerned. A
  /// stride of another tensor will do for this one if both have it on the same axis.
  std::int64_t contiguous_for(std::size_t pointer, std::size_t scalar) const {
    const Origin& origin = origins_[scalar];
    const View& view = *context_.view(pointer);
    const auto has_it = [&](int axis) {
      return axis >= 0 && axis < view.rank() && detail::stride_matters(view, axis) &&
             Wide{view.strides()[axis]} * origin.scale == arguments_[scalar].integer;
    };
    const bool is_own = origin.kind == Origin::Kind::stride && origin.tensors[0] == pointer;
    const int rank =
        origin.tensors.empty() ? view.rank() : context_.view(origin.tensors[0])->rank();
    const int from_first = origin.axis < 0 ? origin.axis + rank : origin.axis;
    for (const int axis : {from_first, from_first + view.rank() - rank}) {
      if (!is_own && has_it(axis))
        return narrowed(Wide{contiguous_strides(view.shape())[axis]} * origin.scale);
    }
    return contiguous_value(origin, arguments_, scalar);
  }

  bool may_be_stride(std::size_t scalar) const {
    const Origin& origin = origins_[scalar];
    return summary_.parameters[scalar].only_addresses &&
           arguments_[scalar].kind == Argument::Kind::integer &&
           (origin.kind == Origin::Kind::unknown || origin.kind == Origin::Kind::foreign_stride ||
            origin.kind == Origin::Kind::some_stride);
  }

  /// A gather or a scatter in ATen's style is given a stride of 0 for one axis, and walks that axis
  /// with a loaded index and a stride that is passed apart. That one then stands for the axis. If
  /// the view itself has the 0, the loaded index leaves it on purpose.
  void allow_for_restriding(std::size_t pointer,
                            std::map<std::size_t, StrideValues>& strides) const {
    const View& view = *context_.view(pointer);
    if (!summary_.parameters[pointer].is_gathered) return;
    const std::vector<bool> moves = context_.scalars_that_move(pointer);
    for (std::size_t apart = 0; apart < summary_.parameters.size(); ++apart) {
      if (!moves[apart] || !(may_be_stride(apart) || origins_[apart].is_stride()) ||
          arguments_[apart].integer == 0 || !scales_loaded_index(pointer, apart))
        continue;
      const std::int64_t given = arguments_[apart].integer;
      for (auto& [zero, values] : strides) {
        const std::optional<int> axis = detail::find_axis(origins_[zero].axis, view.rank());
        if (values.given != 0 || !moves[zero] || !axis || zero == apart) continue;
        const std::int64_t own = view.strides()[*axis];
        if (own != 0 && own != given) continue;
        values.contiguous = 0;
        strides[apart] = {given, own == 0 ? 0 : contiguous_strides(view.shape())[*axis]};
        return;
      }
    }
  }

  bool scales_loaded_index(std::size_t pointer, std::size_t scalar) const {
    std::vector<bool> is_stride(summary_.parameters.size());
    is_stride[scalar] = true;
    Splitter splitter(context_.linearizer(), is_stride);
    return std::ranges::all_of(context_.accesses(pointer), [&](const LinearAccess& each) {
      const std::optional<Shares>& shares = splitter.split(each.access.offset);
      return shares && shares->by_stride.contains(scalar) && shares->by_stride.at(scalar).is_open;
    });
  }

  /// The first access that is not proved to follow the strides, and why.
  std::optional<std::pair<const Access*, Mismatch>> find_mismatch(
      std::size_t pointer, bool* is_outermost_open = nullptr) const {
    std::map<std::size_t, StrideValues> strides;
    for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
      if (!origins_[i].is_stride()) continue;
      const StrideValues values{arguments_[i].integer, contiguous_for(pointer, i)};
      if (values.given != values.contiguous) strides[i] = values;
    }
    const View& view = *context_.view(pointer);
    if (!strides.empty()) allow_for_restriding(pointer, strides);
    if (strides.empty() && view.is_contiguous()) return std::nullopt;
    StrideProof proof(context_, view, std::move(strides));
    for (const LinearAccess& each : context_.accesses(pointer)) {
      if (const auto mismatch = proof.find_mismatch(each))
        return std::pair(&each.access, *mismatch);
    }
    if (is_outermost_open != nullptr) *is_outermost_open = proof.is_outermost_open();
    return std::nullopt;
  }

  /// An integer that is derived from the layout of a tensor that is not contiguous, and that may
  /// move this one's accesses. With `is_plain`, it is known to be so, and it is no flag or size.
  std::optional<std::size_t> find_derived(std::size_t pointer, bool is_plain) const {
    const View& view = *context_.view(pointer);
    const auto is_strided = [&](std::size_t each) {
      return context_.view(each) != nullptr && !context_.view(each)->is_contiguous();
    };
    std::vector<bool> moves;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Origin& origin = origins_[i];
      if (!origin.is_derived() || arguments_[i].kind != Argument::Kind::integer) continue;
      const bool is_known = std::ranges::any_of(origin.tensors, is_strided);
      const bool is_picked = origin.kind == Origin::Kind::some_stride;
      if (!is_known && (!origin.tensors.empty() || view.is_contiguous())) continue;
      if (is_picked && view.is_contiguous() &&
          std::ranges::count(view.strides(), arguments_[i].integer) > 0)
        continue;
      if (moves.empty()) moves = context_.scalars_that_move(pointer);
      const bool is_folded = i >= summary_.parameters.size();
      const bool is_offset = !is_folded && moves[i] && summary_.parameters[i].only_addresses;
      if (is_plain ? is_offset && (is_known || is_picked)
                   : !view.is_contiguous() && (is_folded || moves[i]))
        return i;
    }
    return std::nullopt;
  }

  /// The origins that a pitch would have if it were the stride of an axis which it equals.
  std::vector<Origin> readings_of(const Pitch& pitch) const {
    const View& view = *context_.view(pitch.pointer);
    const Argument& given = arguments_[pitch.scalar];
    std::vector<Origin> readings;
    for (int axis = 0; axis < view.rank() && given.kind == Argument::Kind::integer; ++axis) {
      const std::int64_t in_units = std::max<std::int64_t>(view.element_size() / pitch.unit, 1);
      if (detail::stride_matters(view, axis) &&
          Wide{view.strides()[axis]} * in_units == given.integer)
        readings.push_back({Origin::Kind::stride, {pitch.pointer}, axis, in_units});
      // A pitch may count vectors.
      const std::int64_t lanes = pitch.unit / view.element_size();
      const std::int64_t contiguous = contiguous_strides(view.shape())[axis];
      if (lanes > 1 && pitch.counts_elements && detail::stride_matters(view, axis) &&
          contiguous % lanes == 0 && Wide{given.integer} * lanes == view.strides()[axis])
        readings.push_back({.kind = Origin::Kind::foreign_stride,
                            .axis = axis,
                            .if_contiguous = contiguous / lanes});
    }
    return readings;
  }

  /// Whether the accesses end before a contiguous tensor would. A large number in them may then
  /// just as well be a step that skips elements.
  bool stops_short(std::size_t pointer) const {
    return std::ranges::none_of(context_.accesses(pointer), [&](const LinearAccess& each) {
      const View& view = *context_.view(pointer);
      // The last element of a contiguous tensor is no evidence, if this view has gaps.
      const std::int64_t last = view.bytes() - (detail::is_dense(view) ? each.access.width : 0);
      return each.offset.is_open || find_highest(context_, each.access, each.offset, last) >= last;
    });
  }

  /// Takes scalars that may be strides for those of this tensor, if its layout is then proved.
  void guess_strides(std::size_t pointer) {
    if (context_.view(pointer)->is_contiguous()) return;
    std::vector<std::pair<std::size_t, std::vector<Origin>>> candidates;
    std::size_t choices = 1;
    for (const Pitch& pitch : summary_.pitches) {
      const Origin& origin = origins_[pitch.scalar];
      const bool has_owner = origin.is_stride() && !origin.tensors.empty();
      if (pitch.pointer != pointer || !may_be_stride(pitch.scalar) || has_owner) continue;
      std::vector<Origin> readings = readings_of(pitch);
      readings.push_back(origin);
      choices = std::min(choices * readings.size(), limits::readings);
      candidates.emplace_back(pitch.scalar, std::move(readings));
    }
    const auto is_proved = [&] { return !find_derived(pointer, true) && !find_mismatch(pointer); };
    const auto is_guess = [&](std::size_t scalar, const std::vector<Origin>& readings) {
      return origins_[scalar].is_stride() && origins_[scalar] != readings.back();
    };
    if (choices == 1 || is_proved()) return;
    context_.require_one_launch();
    std::ranges::sort(candidates, {}, [](const auto& candidate) { return candidate.first; });
    for (std::size_t choice = 0; choice < choices; ++choice) {
      std::size_t digits = choice;
      for (const auto& [scalar, readings] : candidates) {
        origins_[scalar] = readings[digits % readings.size()];
        digits /= readings.size();
      }
      const auto may_be_step = [&](const auto& candidate) {
        const std::size_t scalar = candidate.first;
        return contiguous_value(origins_[scalar], arguments_, scalar) < arguments_[scalar].integer;
      };
      // Strides in another order may be swapped, or sorted by size, and then prove nothing.
      std::vector<int> axes;
      for (const auto& [scalar, readings] : candidates) {
        if (is_guess(scalar, readings)) axes.push_back(origins_[scalar].axis);
      }
      if (!std::ranges::is_sorted(axes) || !is_proved() ||
          (std::ranges::any_of(candidates, may_be_step) && stops_short(pointer)))
        continue;
      for (const auto& [scalar, readings] : candidates) {
        if (is_guess(scalar, readings) && (changes(scalar) || readings.back().is_derived()))
          guessed_.push_back(scalar);
      }
      return;
    }
    for (const auto& [scalar, readings] : candidates) origins_[scalar] = readings.back();
  }

  /// Why the kernel's code cannot show whether it follows this tensor's strides, if it cannot.
  std::string why_not_judged(std::size_t pointer) const {
    if (context_.view(pointer)->is_contiguous()) return "";
    if (!summary_.parameters[pointer].escape.empty()) return summary_.parameters[pointer].escape;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (origins_[i].kind != Origin::Kind::stride || origins_[i].tensors[0] != pointer) continue;
      if (is_misused(i))
        return concat("the kernel uses its stride ", context_.name(i), " for more than addresses");
      if (i >= summary_.parameters.size() && changes(i) && !context_.accesses(pointer).empty())
        return concat("the kernel compiles only with its stride ", context_.name(i),
                      " as a constant");
    }
    return "";
  }

  /// Whether an argument is worked out from this tensor's layout, as a flag for a transpose is, and
  /// the accesses go through all of it, and fit its axes but not those of a contiguous tensor.
  bool follows_a_flag(std::size_t pointer) const {
    const auto is_flag = [&](const Origin& origin) {
      const std::size_t position = &origin - origins_.data();
      const bool is_offset =
          position < summary_.parameters.size() && summary_.parameters[position].only_addresses;
      return origin.depends_on_layout_of(pointer) && arguments_[position].view == nullptr &&
             !is_offset;
    };
    const auto fit = [&](const View& view) {
      const Axes axes(view, true);
      return std::ranges::all_of(context_.accesses(pointer), [&](const LinearAccess& each) {
        const IndexSteps steps = masked_steps(context_, each.condition, each.offset);
        return each.condition.proves(each.offset, [&](const Inequalities& known, const Affine& at) {
          return axes.hold(context_.space(), known, at, each.access.width, steps);
        });
      });
    };
    const View& view = *context_.view(pointer);
    return !view.is_contiguous() && std::ranges::any_of(origins_, is_flag) &&
           !stops_short(pointer) && fit(view) && !fit(contiguous_like(view));
  }

  std::optional<Ruling> rule_on(std::size_t pointer) const {
    const auto ruling = [&](Verdict verdict, std::string reason, std::string advice) {
      return Ruling{.argument = pointer,
                    .verdict = verdict,
                    .reason = std::move(reason),
                    .advice = std::move(advice)};
    };
    if (const std::string why = why_not_judged(pointer); !why.empty()) {
      return ruling(Verdict::suspect, concat("its layout cannot be judged, since ", why),
                    advice_to_vouch(context_));
    }
    bool is_outermost_open = false;
    if (const auto found = find_mismatch(pointer, &is_outermost_open)) {
      if (follows_a_flag(pointer)) {
        return ruling(
            Verdict::undecided,
            "its layout is open, since it rests on an argument that was worked out from it",
            "declare its layout");
      }
      Ruling suspect =
          ruling(Verdict::suspect, reason_for(context_, origins_, *found->first, found->second),
                 advice_for(context_, origins_, pointer));
      suspect.line = found->first->line;
      return suspect;
    }
    for (const bool is_plain : {true, false}) {
      const std::optional<std::size_t> derived = find_derived(pointer, is_plain);
      if (!derived) continue;
      const std::string name = context_.name(*derived);
      return ruling(is_plain ? Verdict::suspect : Verdict::undecided,
                    concat(is_plain ? "its layout cannot be judged" : "its layout is open",
                           ", since it rests on ", name, ", which is worked out from a layout"),
                    concat("declare ", name, " with stride_of() if it is a stride"));
    }
    if (is_outermost_open) {
      Ruling open =
          ruling(Verdict::undecided,
                 "its bounds are open, since an index is not proved to stay on its first axis", "");
      open.rule = Rule::out_of_bounds;
      return open;
    }
    if (guessed_.empty() || context_.view(pointer)->is_contiguous()) return std::nullopt;
    const std::vector<bool> moves = context_.scalars_that_move(pointer);
    const auto guess =
        std::ranges::find_if(guessed_, [&](std::size_t each) { return moves[each]; });
    if (guess == guessed_.end()) return std::nullopt;
    return ruling(Verdict::undecided,
                  concat("its layout is open, since it holds only if ", context_.name(*guess),
                         ", whose origin is not known, is a stride"),
                  context_.launch.is_from_cpp
                      ? concat("pass ", context_.name(*guess), " as sg::stride()")
                      : concat("declare ", context_.name(*guess), " as a stride"));
  }

  LaunchContext& context_;
  const Summary& summary_;
  std::span<const Argument> arguments_;
  std::vector<Origin> origins_;
  std::vector<std::size_t> guessed_;
};

}  // namespace

std::vector<Ruling> judge_layouts(LaunchContext& context) { return LayoutJudge(context).rule(); }

}  // namespace strideguard::ir
