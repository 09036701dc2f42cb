#include <algorithm>
#include <cstdlib>

#include <strideguard/copy.hpp>
#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "repair.hpp"

namespace strideguard::detail {
namespace {

/// The reasons not to stage one tensor.
class Obstacles {
 public:
  Obstacles(const FaultyCall& faulty, const RepairPlan& plan, const Stage& stage,
            std::size_t position)
      : faulty_(faulty),
        plan_(plan),
        stage_(stage),
        position_(position),
        call_(faulty.call),
        parameter_(call_.parameters[position]),
        view_(stage.original),
        layout_(call_.layout(position)),
        name_(call_.name(position)) {}

  std::optional<Obstacle> first() const {
    for (const auto test : {&Obstacles::self_overlapping, &Obstacles::other_fault,
                            &Obstacles::forbidden, &Obstacles::unsafe_conversion}) {
      if (std::optional<Obstacle> obstacle = (this->*test)()) {
        // A copy that is made sooner can resolve lazy bits.
        obstacle->stops_any_copy = !view_.is_conj() && !view_.is_neg();
        return obstacle;
      }
    }
    if (faulty_.is_whole_call) return still_wrong();
    for (const auto test : {&Obstacles::overlapping, &Obstacles::still_wrong,
                            &Obstacles::stale_stride, &Obstacles::borrowed_stride}) {
      if (std::optional<Obstacle> obstacle = (this->*test)()) return obstacle;
    }
    return std::nullopt;
  }

 private:
  Obstacle because(std::string reason, std::string advice = {}) const {
    return {position_, std::move(reason), std::move(advice)};
  }

  std::optional<Obstacle> self_overlapping() const {
    if (!parameter_.is_written() || self_overlap(view_) == Overlap::no) return std::nullopt;
    return because(concat(name_, " is written, and several of its indices may reach one element"),
                   parameter_.inferred
                       ? concat(faulty_.wording.mark_as_input, " if the kernel only reads it")
                       : "");
  }

  /// The copy itself would read out of bounds, say.
  std::optional<Obstacle> other_fault() const {
    for (const Finding& finding : faulty_.findings) {
      if (finding.argument == position_ && !finding.repairable) return because("");
    }
    return std::nullopt;
  }

  std::optional<Obstacle> forbidden() const {
    if (parameter_.shared) {
      return because(concat(name_, " is declared shared, and other work would not see a copy"));
    }
    if (circumstances_.max_copy_bytes && stage_.bytes > *circumstances_.max_copy_bytes) {
      return because(concat("a copy of ", name_, " takes ", stage_.bytes,
                            " bytes, and max_copy_bytes is ", *circumstances_.max_copy_bytes),
                     "raise max_copy_bytes");
    }
    if (moves_packed_axis(view_, stage_.copy.strides())) {
      return because(
          concat("each byte of ", name_, " packs values along an axis that a copy would move"));
    }
    if (circumstances_.is_capturing && !circumstances_.is_capture_safe) {
      return because(
          "the stream is being captured, and the graph would outlive the allocator's memory",
          "give the launch a Workspace");
    }
    return std::nullopt;
  }

  std::optional<Obstacle> unsafe_conversion() const {
    const Dtype given = view_.dtype();
    const Dtype needed = stage_.copy.dtype();
    if (given == needed) return std::nullopt;
    if (!parameter_.convert)
      return because(concat(name_, " would be converted with the view that it aliases"),
                     concat("mark ", name_, " convert"));
    if (stage_.write_back && !can_convert(needed, given)) {
      return because(concat("results in ", needed, " cannot be converted back to ", given));
    }
    // Between integers, every value is checked, and so comes back as it was.
    const bool checked = info(given).is_integral() && info(needed).is_integral();
    if (parameter_.is_written() && !parameter_.overwrites && !is_lossless(given, needed) &&
        !checked) {
      return because(concat("the way through ", needed, " and back would change elements of ",
                            name_, " that the kernel leaves alone"),
                     "declare it an output that overwrites");
    }
    if (circumstances_.is_capturing && ((stage_.copy_in && needs_value_check(given, needed)) ||
                                        (stage_.write_back && needs_value_check(needed, given)))) {
      return because(concat("the values of ", name_,
                            " must be checked, which waits for the GPU and ",
                            "so cannot be captured"));
    }
    return std::nullopt;
  }

  std::optional<Obstacle> overlapping() const {
    for (std::size_t other = 0; other < call_.size(); ++other) {
      if (call_.tensor(other) == nullptr || std::ranges::count(stage_.positions, other) > 0) {
        continue;
      }
      // A copy of an input is a snapshot, which is harmless unless the kernel means to see it
      // change.
      const Parameter& neighbour = call_.parameters[other];
      const bool is_snapshot =
          !neighbour.is_written() && plan_.arguments[other].view != call_.arguments[other].view;
      const bool harmless = stage_.write_back ? is_snapshot : !neighbour.shared;
      if (harmless && !call_.in_place(position_, other)) continue;
      if (overlap(view_, *call_.tensor(other)) != Overlap::no) {
        return because(
            concat(name_, " may overlap ", call_.name(other), ", and a copy would part them"));
      }
    }
    return std::nullopt;
  }

  /// No policy waives these: the repair would be what makes the launch wrong.
  std::optional<Obstacle> still_wrong() const {
    for (std::size_t position = 0; position < call_.size(); ++position) {
      if (!takes_my_stride(position)) continue;
      if (derive(call_, position).contradicts(call_.arguments[position])) return because("");
      const Derived after = derive(call_.with(plan_.arguments), position);
      if (after.dissent) {
        return because(concat(call_.name(after.source), " and ", call_.name(*after.dissent),
                              " would disagree on a stride that they share"));
      }
      if (!after.fits(call_.parameters[position])) {
        return because(concat("the stride of a copy does not fit ", call_.name(position)));
      }
    }
    for (const Finding& finding : plan_.remaining) {
      if (finding.argument == position_) {
        return because(concat("no layout of ", name_, " meets the whole contract"));
      }
    }
    return std::nullopt;
  }

  std::optional<Obstacle> stale_stride() const {
    for (int axis = 0; axis < view_.rank(); ++axis) {
      if (!stride_matters(view_, axis)) continue;
      const std::int64_t copied = stage_.copy.strides()[axis];
      for (const std::int64_t stride : strides_known_to_caller(axis)) {
        if (stride == copied && view_.element_size() == stage_.copy.element_size()) continue;
        for (std::size_t position = 0; position < call_.size(); ++position) {
          if (call_.parameters[position].role != Role::undeclared) continue;
          if (auto obstacle = carried_by(position, stride, stride != copied, changing_stride(axis)))
            return obstacle;
        }
      }
      if (view_.strides()[axis] != copied && is_free_axis(view_, layout_, axis) &&
          !can_learn(axis)) {
        return because(concat("the kernel has no declared way to learn ", changing_stride(axis)),
                       "declare the parameter that carries it with stride_of()");
      }
    }
    return std::nullopt;
  }

  /// A kernel may walk two tensors with one stride, and with no code to read, nothing says that
  /// this one does not.
  std::optional<Obstacle> borrowed_stride() const {
    if (!parameter_.inferred || !faulty_.uses.empty()) return std::nullopt;
    for (std::size_t position = 0; position < call_.size(); ++position) {
      const Parameter& stride = call_.parameters[position];
      if (stride.role != Role::stride || takes_my_stride(position)) continue;
      const std::optional<int> axis = find_axis(stride.axis, view_.rank());
      if (!axis || !stride_matters(view_, *axis) || takes_stride(call_, position_, *axis)) continue;
      const auto suits = [&](const Call& call, const View& view) {
        const std::int64_t value = derive(call, position).value;
        return value % stride.scale == 0 && value / stride.scale == view.strides()[*axis];
      };
      if (suits(call_, view_) && !suits(call_.with(plan_.arguments), stage_.copy)) {
        return because(concat(call_.name(position), " equals ", changing_stride(*axis)),
                       concat("name ", name_, " in its stride_of() too, or declare the role of ",
                              name_, " if the kernel does not use it there"));
      }
    }
    return std::nullopt;
  }

  std::string changing_stride(int axis) const {
    return concat("the stride of axis ", axis, " of ", name_, ", which a copy changes");
  }

  /// An axis that is being expanded has 0, and the stride that it had at size 1 if that is sane.
  Dims strides_known_to_caller(int axis) const {
    Dims strides{view_.strides()[axis]};
    if (!parameter_.broadcast) return strides;
    constexpr std::int64_t sane = std::int64_t{1} << 58;
    const std::int64_t own = call_.tensor(position_)->strides()[axis];
    if (own != strides[0] && own > -sane && own < sane) strides.push_back(own);
    return strides;
  }

  /// An undeclared argument may give a stride with either sign, and count elements, bytes as
  /// cudaMallocPitch does, or vectors as wide as the alignment that the kernel asks for. Unless the
  /// stride `moves`, only its size in bytes changes, with the dtype.
  std::optional<Obstacle> carried_by(std::size_t position, std::int64_t stride, bool moves,
                                     const std::string& changed) const {
    const Argument& argument = call_.arguments[position];
    const auto suspect = [&](std::string_view relation, std::string_view remedy) {
      const std::string name = call_.name(position);
      return because(concat(name, relation, changed),
                     concat("declare ", name, " in ", faulty_.wording.declarations,
                            ": with scalar() if it has no stride", remedy));
    };
    if (argument.kind == Argument::Kind::opaque) return suspect(" could hold ", "");
    if (argument.kind != Argument::Kind::integer) return std::nullopt;

    const auto is = [&](std::int64_t value) {
      return argument.integer == value || argument.integer == std::abs(value);
    };
    const std::int64_t element = view_.element_size();
    if (moves && is(stride)) return suspect(" equals ", ", else with stride_of()");
    // The size of an element is more often a count than a stride, unless that size changes.
    const bool may_count_bytes = stride != 1 || element != stage_.copy.element_size();
    if (may_count_bytes && is(stride * element)) {
      return suspect(" equals, in bytes, ",
                     concat(", else with ", faulty_.wording.scaled_stride, element, ")"));
    }
    const std::int64_t widest = std::max(parameter_.align, parameter_.layout.pitch_align) / element;
    for (std::int64_t lanes = 2; moves && lanes <= widest && stride % lanes == 0; lanes *= 2) {
      if (is(stride / lanes)) {
        return suspect(" equals, in vectors, ", ", else with stride_of(), which counts elements");
      }
    }
    return std::nullopt;
  }

  /// Whether the kernel gets the new stride of a free axis, or has no need of it.
  bool can_learn(int axis) const {
    // Told nothing of an axis that is broadcast, a kernel can only take the tensor to be dense.
    if (call_.tensor(position_)->shape()[axis] == 1 && is_dense(stage_.copy)) return true;
    return takes_stride(call_, position_, axis) ||
           (follows_faster_axis(view_, axis) && follows_faster_axis(stage_.copy, axis));
  }

  /// Whether a stride is what row-major order makes of the next, as when batch and sequence are
  /// walked with one pitch. The kernel then needs no parameter for it.
  static bool follows_faster_axis(const View& view, int axis) {
    for (int next = axis + 1; next < view.rank(); ++next) {
      if (stride_matters(view, next)) {
        return view.strides()[axis] == view.strides()[next] * view.shape()[next];
      }
    }
    return false;
  }

  bool takes_my_stride(std::size_t position) const {
    const Parameter& parameter = call_.parameters[position];
    return parameter.role == Role::stride && std::ranges::count(parameter.sources, position_) > 0;
  }

  const FaultyCall& faulty_;
  const Circumstances& circumstances_ = faulty_.circumstances;
  const RepairPlan& plan_;
  const Stage& stage_;
  std::size_t position_;
  const Call& call_;
  const Parameter& parameter_;
  const View& view_;
  Arrangement layout_;
  std::string name_;
};

}  // namespace

std::optional<Obstacle> find_obstacle(const FaultyCall& faulty, const RepairPlan& plan) {
  for (const Stage& stage : plan.stages) {
    for (const std::size_t position : stage.positions) {
      if (auto obstacle = Obstacles(faulty, plan, stage, position).first()) return obstacle;
    }
  }
  return std::nullopt;
}

}  // namespace strideguard::detail
