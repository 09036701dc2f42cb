#include <strideguard/detail/text.hpp>
#include <strideguard/ir/repair.hpp>
#include <strideguard/layout.hpp>
#include <strideguard/overlap.hpp>

#include "checks/checks.hpp"
#include "repair/walks.hpp"

// A repaired launch gives what contiguous tensors would have given if three things hold:
//   1. Nothing that the caller worked out from the layout of a copied tensor goes stale.
//   2. The kernel reaches a copied tensor only as a contiguous tensor, and only through its
//   pointer.
//   3. The judge finds no error in the repaired launch.
// Each obstacle is a reason to doubt one of them. A tensor whose layout is declared is copied into
// that layout on the user's word, so the second does not apply to it.

namespace strideguard::ir {
namespace {

using detail::concat;
using Found = std::optional<RepairObstacle>;

Launch with_arguments(Launch launch, std::span<const Argument> arguments) {
  launch.arguments = arguments;
  return launch;
}

class RepairJudge {
 public:
  RepairJudge(const Summary& summary, const Launch& launch, std::span<const Argument> repaired)
      : summary_(summary),
        launch_(with_arguments(launch, repaired)),
        given_(summary, launch),
        repaired_(summary, launch_) {}

  Found first() {
    std::optional<std::size_t> copied;
    for (std::size_t i = 0; i < launch_.arguments.size(); ++i) {
      if (!is_copied(i)) continue;
      copied = copied.value_or(i);
      if (Found found = against_copy(i)) return found;
    }
    for (std::size_t i = 0; i < launch_.arguments.size(); ++i) {
      if (Found found = is_replaced_foreign(i) ? against_replacing(i) : std::nullopt) return found;
    }
    for (const Ruling& ruling : judge(summary_, launch_).rulings) {
      if (!ruling.is_error() || given_.trust(ruling.argument) == Trust::all) continue;
      return RepairObstacle{
          is_copied(ruling.argument) ? ruling.argument : copied.value_or(ruling.argument),
          concat(copied ? "even with the copies, " : "even with new strides, ",
                 name(ruling.argument), " would be ", ruling.verdict, ": ", ruling.reason)};
    }
    return std::nullopt;
  }

 private:
  std::string name(std::size_t argument) const { return given_.name(argument); }
  bool is_copied(std::size_t i) const { return given_.view(i) != repaired_.view(i); }
  bool is_parameter(std::size_t i) const { return i < summary_.parameters.size(); }

  bool is_replaced_foreign(std::size_t i) const {
    return given_.origin(i).kind == Origin::Kind::foreign_stride &&
           given_.launch.arguments[i].integer != launch_.arguments[i].integer;
  }

  /// A stride of a tensor that is no argument may be replaced only if it is used for tensors of
  /// that shape alone, and nothing else may come from the same layout.
  Found against_replacing(std::size_t stride) const {
    const std::size_t alike = given_.origin(stride).tensors[0];
    const auto because = [&](const auto&... words) {
      return RepairObstacle{
          alike,
          concat(name(stride), " is a stride of a tensor that is no argument, and ", words...)};
    };
    if (summary_.has_hidden_pointers) return because("the kernel may reach that in another way");
    for (std::size_t i = 0; i < launch_.arguments.size(); ++i) {
      const View* view = repaired_.view(i);
      const Origin origin = given_.origin(i);
      if (origin.is_derived() && origin.tensors.empty() && (view == nullptr || is_table(i)))
        return because(name(i), " may be worked out from its layout too");
      if (view == nullptr || !is_parameter(i) || !given_.scalars_that_move(i)[stride]) continue;
      if (view->shape() != given_.view(alike)->shape() || !view->is_contiguous())
        return because("the kernel also walks ", name(i), " by it");
    }
    return std::nullopt;
  }

  Found against_copy(std::size_t tensor) {
    const bool is_inferred = is_parameter(tensor) && given_.trust(tensor) != Trust::layout;
    const View& view = *given_.view(tensor);
    const bool is_relaid =
        view.strides() != repaired_.view(tensor)->strides() && !view.is_contiguous();
    if (Found found = stale_argument(tensor)) return found;
    if (Found found = is_relaid ? left_behind(tensor) : std::nullopt) return found;
    if (Found found = is_relaid ? lent_stride(tensor) : std::nullopt) return found;
    if (Found found = is_inferred ? unseen_access(tensor) : std::nullopt) return found;
    if (Found found = unseen_argument(tensor)) return found;
    if (!is_inferred || !is_relaid) return std::nullopt;
    if (Found found = other_layout(tensor)) return found;
    return doubtful_argument(tensor);
  }

  /// A pointer or a number that the kernel has, and that is not known.
  Found unseen_argument(std::size_t tensor) const {
    const auto may_point = [&](const std::string& what) {
      return RepairObstacle{tensor, concat("the kernel also uses ", what, ", which may point into ",
                                           name(tensor), " and not into a copy")};
    };
    if (summary_.loads_pointers) return may_point("a pointer that it loads");
    bool has_struct = false;
    for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
      has_struct |= summary_.parameters[i].field.has_value();
      if (launch_.arguments[i].kind == Argument::Kind::opaque && !given_.accesses(i).empty())
        return may_point(name(i));
    }
    const auto is_obscure = [&](const LinearAccess& each) {
      return summary_.expressions.is_obscure(each.access.offset);
    };
    if (!(has_struct || summary_.reads_variables) || !is_parameter(tensor) ||
        given_.trust(tensor) == Trust::layout ||
        std::ranges::none_of(given_.accesses(tensor), is_obscure))
      return std::nullopt;
    return RepairObstacle{
        tensor,
        concat("an offset into ", name(tensor), " cannot be followed, and may use a stride in ",
               has_struct ? "a struct" : "a global or constant variable")};
  }

  /// Whether an argument is a tensor of integers that the kernel reads.
  bool is_table(std::size_t i) const {
    const View* view = given_.view(i);
    return view != nullptr && is_parameter(i) && summary_.parameters[i].is_read &&
           info(view->dtype()).is_integral() && view->dtype() != Dtype::boolean;
  }

  /// Whether the dtype of a table can hold the offset of the tensor's last element.
  bool can_span(std::size_t table, std::size_t tensor) const {
    const View& view = *given_.view(tensor);
    const std::int64_t bits = 8 * given_.view(table)->element_size();
    return bits > 32 || view.byte_range().size() / view.element_size() <= std::int64_t{1} << bits;
  }

  Found stale_argument(std::size_t tensor) const {
    for (std::size_t i = 0; i < launch_.arguments.size(); ++i) {
      const Origin origin = given_.origin(i);
      if (origin.kind == Origin::Kind::stride && origin.tensors[0] == tensor &&
          repaired_.origin(i).kind != Origin::Kind::stride) {
        return RepairObstacle{
            tensor, concat(name(i), " is a stride of ", name(tensor), " that cannot be replaced")};
      }
      if (!origin.depends_on_layout_of(tensor)) continue;
      if (i == tensor && !origin.tensors.empty()) {
        return RepairObstacle{tensor, concat("the launching function chose ", name(tensor),
                                             "'s strides, or chose this ", "launch by them")};
      }
      if (given_.view(i) != nullptr && (i == tensor || !is_table(i))) continue;
      return RepairObstacle{
          tensor,
          concat(name(i), " is worked out from the layout of ", name(tensor),
                 ", and would be stale for a copy"),
          is_table(i) ? ""
                      : concat("declare ", name(i), " with scalar() if a copy leaves it right")};
    }
    return std::nullopt;
  }

  /// A tensor that is not copied, though it may have to stay in step with this one.
  Found left_behind(std::size_t tensor) const {
    const View& view = *given_.view(tensor);
    for (std::size_t other = 0; other < summary_.parameters.size(); ++other) {
      const View* its = given_.view(other);
      if (its == nullptr || is_copied(other) || its->is_contiguous() ||
          given_.trust(other) == Trust::none)
        continue;
      bool is_tied = given_.trust(tensor) == Trust::none && its->shape() == view.shape() &&
                     its->strides() == view.strides() && !given_.accesses(other).empty();
      const std::vector<bool> moves = given_.scalars_that_move(other);
      for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
        const Origin origin = given_.origin(i);
        is_tied |= moves[i] && origin.kind == Origin::Kind::stride && origin.tensors[0] == tensor &&
                   given_.launch.arguments[i].integer != launch_.arguments[i].integer;
      }
      if (is_tied) {
        return RepairObstacle{tensor, concat("the kernel may walk ", name(other), " in step with ",
                                             name(tensor), ", and that is not copied")};
      }
    }
    return std::nullopt;
  }

  /// A stride of this tensor that the kernel uses for one of another shape, which the new value
  /// does not suit. The tensor may be a view that was made only to carry the other's strides.
  Found lent_stride(std::size_t tensor) const {
    for (std::size_t other = 0; other < summary_.parameters.size(); ++other) {
      const View* its = repaired_.view(other);
      if (its == nullptr || its->shape() == repaired_.view(tensor)->shape()) continue;
      const std::vector<bool> moves = repaired_.scalars_that_move(other);
      for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
        const Origin origin = given_.origin(i);
        const std::int64_t value = launch_.arguments[i].integer;
        if (!moves[i] || origin.kind != Origin::Kind::stride || origin.tensors[0] != tensor ||
            !summary_.parameters[i].only_addresses || value == given_.launch.arguments[i].integer ||
            std::ranges::count(its->strides(), value / origin.scale) > 0)
          continue;
        return RepairObstacle{tensor, concat("the kernel also walks ", name(other), " by ", name(i),
                                             ", and a copy's stride does not suit that")};
      }
    }
    return std::nullopt;
  }

  /// An access that a copy would hide from the kernel or from other work.
  Found unseen_access(std::size_t tensor) const {
    if (const std::string& escape = summary_.parameters[tensor].escape; !escape.empty()) {
      return RepairObstacle{tensor,
                            concat("nothing shows what layout the kernel needs, since ", escape),
                            "declare the layout that it needs"};
    }
    for (const LinearAccess& each : given_.accesses(tensor)) {
      if (each.access.kind != Access::Kind::atomic) continue;
      return RepairObstacle{tensor,
                            concat(name(tensor), " is written atomically, so other work may ",
                                   "be using it and would not see a copy")};
    }
    for (std::size_t other = 0; other < summary_.parameters.size(); ++other) {
      const View* its = given_.view(other);
      if (its == nullptr || repaired_.view(other) == repaired_.view(tensor) ||
          overlap(*given_.view(tensor), *its) == Overlap::no || !may_read_after(tensor, other))
        continue;
      return RepairObstacle{tensor, concat("the kernel may read through ", name(tensor),
                                           " what it ", "has written through ", name(other))};
    }
    return std::nullopt;
  }

  /// Whether a load through one pointer may come after a write through another. The accesses are in
  /// the order of the code, and a loop or a lock can reverse that.
  bool may_read_after(std::size_t read, std::size_t written) const {
    const auto is_in_loop = [&](const Access& access) {
      return std::ranges::any_of(summary_.expressions.cone({access.condition}),
                                 [&](Id id) { return summary_.expressions[id].op == Op::runs; });
    };
    for (const LinearAccess& store : given_.accesses(written)) {
      if (store.access.kind == Access::Kind::load) continue;
      for (const LinearAccess& load : given_.accesses(read)) {
        if (&load.access > &store.access || summary_.may_lock ||
            (is_in_loop(load.access) && is_in_loop(store.access)))
          return true;
      }
    }
    return !summary_.parameters[written].escape.empty();
  }

  /// A sign that the kernel is written for the layout that the tensor has.
  Found other_layout(std::size_t tensor) {
    const auto because = [&](const auto&... words) {
      return RepairObstacle{
          tensor, concat(words...),
          concat("declare ", name(tensor), " as contiguous if the kernel needs that")};
    };
    if (const std::optional<std::int64_t> stride = built_in_stride(given_, tensor)) {
      RepairObstacle obstacle = because("the kernel moves through ", name(tensor), " by ", *stride,
                                        ", which is one of its strides but is not passed as one");
      if (!walks_all_of(repaired_, tensor)) return obstacle;
    }
    if (may_be_written_for_overlap(given_, repaired_, tensor)) {
      return because("elements of ", name(tensor), " share memory, and the kernel walks only part ",
                     "of a copy, so it may be written for that memory");
    }
    if (bypasses_a_stride(repaired_, tensor)) {
      return because("in a copy of ", name(tensor), " the kernel would run from one row into the ",
                     "next, so it may reach beyond the view on purpose");
    }
    if (may_be_written_for_order(given_, repaired_, tensor))
      return because("the kernel may be written for the order in which ", name(tensor), " lies");
    if (!summary_.parameters[tensor].is_gathered || !adds_loaded_value(repaired_, tensor))
      return std::nullopt;
    if (const View& view = *given_.view(tensor); view.strides()[view.rank() - 1] == 0) {
      return because("a loaded index may reach beyond ", name(tensor),
                     " on purpose, along the axis ", "whose stride is 0");
    }
    // In a vector, nothing in the kernel tells an offset from an index.
    const bool is_vector =
        std::ranges::count(given_.view(tensor)->shape(), given_.view(tensor)->count()) > 0;
    for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
      if (!is_table(i)) continue;
      const bool may_hold_offsets =
          adds_loaded_offset(repaired_, tensor) ||
          (is_vector && given_.origin(i).kind != Origin::Kind::no_stride && can_span(i, tensor));
      if (i != tensor && may_hold_offsets) {
        return because(name(i), " may hold offsets that were worked out from the strides of ",
                       name(tensor));
      }
    }
    return std::nullopt;
  }

  /// An argument of unknown origin may come from the tensor's layout. It is harmless if it reaches
  /// none of the tensor's accesses, or if the kernel walks all of the copy with it.
  Found doubtful_argument(std::size_t tensor) {
    const View& view = *given_.view(tensor);
    const std::vector<bool> reaches = given_.scalars_that_move(tensor, true);
    // ATen's gather gives its kernel a view with a stride of 0, and the real stride apart.
    const bool may_leave_view =
        summary_.parameters[tensor].is_gathered && std::ranges::count(view.strides(), 0) > 0;
    std::optional<bool> is_whole;
    for (std::size_t i = 0; i < launch_.arguments.size(); ++i) {
      const Argument::Kind kind = launch_.arguments[i].kind;
      const Origin origin = given_.origin(i);
      const View* owner = origin.tensors.empty() ? nullptr : given_.view(origin.tensors[0]);
      // This tensor may be a view of the other, whose strides then describe it.
      const bool is_of_other_shape =
          origin.is_stride() &&
          (owner == nullptr || (owner->shape() != view.shape() &&
                                (may_leave_view || origin.kind == Origin::Kind::foreign_stride ||
                                 overlap(*owner, view) != Overlap::no)));
      const bool is_number = kind == Argument::Kind::integer || kind == Argument::Kind::boolean ||
                             (kind != Argument::Kind::tensor && kind != Argument::Kind::absent &&
                              kind != Argument::Kind::real && !is_parameter(i));
      if (!is_number || (origin.kind != Origin::Kind::unknown && !is_of_other_shape) ||
          (is_parameter(i) && !reaches[i]))
        continue;
      if (!is_whole) is_whole = !may_leave_view && walks_all_of(repaired_, tensor);
      // With its own strides, a kernel walks all of the copy of a dense tensor too, in another
      // order.
      const bool may_be_stride =
          kind == Argument::Kind::integer && launch_.arguments[i].integer > 1 &&
          (!is_parameter(i) || summary_.parameters[i].only_addresses) && detail::is_dense(view) &&
          std::ranges::count(view.strides(), launch_.arguments[i].integer) > 0;
      if (*is_whole && !may_be_stride) continue;
      return RepairObstacle{
          tensor,
          concat(name(i),
                 origin.is_stride() ? " is a stride of another tensor" : " is of unknown origin",
                 ", and may depend on the layout of ", name(tensor)),
          concat("declare ", name(i),
                 " with stride_of() if it is a stride, and else with scalar()")};
    }
    return std::nullopt;
  }

  const Summary& summary_;
  Launch launch_;  ///< The repaired one.
  LaunchContext given_;
  LaunchContext repaired_;
};

}  // namespace

std::vector<bool> tensors_to_copy(const Summary& summary, const Launch& launch,
                                  std::vector<bool> faulty) try {
  LaunchContext context(summary, launch);
  const auto is_strided = [&](std::size_t i) {
    return context.view(i) != nullptr && !context.view(i)->is_contiguous();
  };
  // Each pair is of two tensors that are walked by one stride, that are the same view, or that are
  // right only because they lie in the same order.
  std::vector<std::pair<std::size_t, std::size_t>> ties;
  const bool share_an_order = is_order_free(context);
  for (std::size_t pointer = 0; pointer < summary.parameters.size(); ++pointer) {
    if (context.view(pointer) == nullptr) continue;
    const std::vector<bool> moves = context.scalars_that_move(pointer);
    for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
      const Origin origin = context.origin(i);
      if (moves[i] && origin.kind == Origin::Kind::stride && is_strided(origin.tensors[0]))
        ties.emplace_back(pointer, origin.tensors[0]);
      if (share_an_order && is_strided(pointer) && is_strided(i)) ties.emplace_back(pointer, i);
      if (context.view(i) != nullptr && summary.parameters[i].is_written &&
          same_elements(*context.view(i), *context.view(pointer)))
        ties.emplace_back(pointer, i);
    }
  }
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const auto& [first, second] : ties) {
      const std::size_t sound = faulty[first] ? second : first;
      if (faulty[first] != faulty[second] && is_strided(sound)) faulty[sound] = has_grown = true;
    }
  }
  return faulty;
} catch (const TooLarge&) {
  return faulty;
}

std::optional<RepairObstacle> find_repair_obstacle(const Summary& summary, const Launch& launch,
                                                   std::span<const Argument> repaired) try {
  return RepairJudge(summary, launch, repaired).first();
} catch (const TooLarge&) {
  return RepairObstacle{.reason = "the launch has numbers past 2^61"};
}

}  // namespace strideguard::ir
