#include "checks/layout_text.hpp"

#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

namespace strideguard::ir {

using detail::concat;

std::string advice_to_vouch(const LaunchContext& context) {
  return concat("declare its layout ", context.launch.is_from_cpp ? "in a Kernel" : "or waive it",
                " if the kernel is written for it");
}

std::string reason_for(const LaunchContext& context, std::span<const Origin> origins,
                       const Access& access, const Mismatch& mismatch) {
  const View& view = *context.view(access.pointer);
  const std::string against = concat("the kernel ", verb_for(access), " it against its strides: ");
  const int axis = mismatch.run.axis;
  switch (mismatch.kind) {
    case Mismatch::Kind::not_linear:
      return "its layout cannot be judged, since a stride does more than scale an index";
    case Mismatch::Kind::wrong_stride: {
      const Origin& origin = origins[mismatch.stride];
      return concat(
          against, "it moves by ", context.name(mismatch.stride), ", which is a stride of ",
          origin.kind == Origin::Kind::stride ? context.name(origin.tensors[0]) : "another tensor",
          " that suits none of this one's axes");
    }
    case Mismatch::Kind::not_given:
      return concat(against, "it moves along axis ", axis, " as in a contiguous tensor, with no ",
                    "argument for that axis's stride of ", view.strides()[axis]);
    case Mismatch::Kind::open_index:
      return concat("its layout cannot be judged, since an index that is not known may run on ",
                    "from axis ", axis, " into another");
    default:
      return concat(against, axis < 0 ? "it takes neighbouring elements to be adjacent in memory"
                                      : concat("an index on axis ", axis, " goes past that axis"));
  }
}

std::string advice_for(const LaunchContext& context, std::span<const Origin> origins,
                       std::size_t pointer) {
  const View& view = *context.view(pointer);
  if (view.is_contiguous()) return "";
  const std::span<const Argument> arguments = context.launch.arguments;
  const std::span<const Formal> formals = context.summary.parameters;
  const std::vector<bool> moves = context.scalars_that_move(pointer);
  const Dims contiguous = contiguous_strides(view.shape());
  std::vector<bool> is_taken(arguments.size());
  std::string declarations;
  const bool is_from_cpp = context.launch.is_from_cpp;
  int count = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = view.strides()[axis];
    if (view.shape()[axis] == 1 || stride == contiguous[axis]) continue;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      // A constant of 0 or 1 is more often a flag.
      const bool may_scale =
          i < formals.size() ? moves[i] && formals[i].only_addresses : arguments[i].integer > 1;
      if (arguments[i].kind != Argument::Kind::integer || arguments[i].integer != stride ||
          origins[i].is_stride() || !may_scale || is_taken[i])
        continue;
      is_taken[i] = true;
      declarations +=
          concat(count++ > 0 ? " and " : "", context.name(i),
                 is_from_cpp ? concat(" as sg::stride(", context.name(pointer))
                             : concat(" with stride_of(\"", context.name(pointer), "\""),
                 ", ", axis, ")");
      break;
    }
  }
  if (count == 0) return advice_to_vouch(context);
  return concat(is_from_cpp ? "pass " : "declare ", declarations,
                count == 1 ? " if it is that stride" : " if they are those strides");
}

}  // namespace strideguard::ir
