#include "prove/launch_context.hpp"

#include <strideguard/layout.hpp>

// Builds the launch context in one arena, which is freed with it, and matches pitches to strides by
// their values. For example, a scalar of 8 with a unit of 4 bytes is a pitch of 32 bytes, which
// matches axis 0 of float32 [4, 6] with strides (8, 1).

namespace strideguard::ir {
namespace {

constexpr std::size_t usual_bytes_per_node = 160;

}  // namespace

LaunchContext::LaunchContext(const Summary& its_summary, const Launch& its_launch)
    : summary(its_summary),
      launch(its_launch),
      memory_(usual_bytes_per_node * (summary.expressions.size() + 64)),
      space_(memory_),
      linearizer_(summary, launch, space_),
      evaluator_(summary, launch),
      accesses_(summary.parameters.size()) {
  if (std::ranges::count(launch.grid, 0) + std::ranges::count(launch.block, 0) > 0) return;
  std::pmr::vector<const PathCondition*> paths(summary.expressions.size(), &memory_);
  for (const Access& access : summary.accesses) {
    const PathCondition*& condition = paths[access.condition];
    if (condition == nullptr) condition = &paths_.emplace_back(linearizer_, access.condition);
    if (!condition->is_never_met())
      accesses_[access.pointer].push_back({access, linearizer_.value(access.offset), *condition});
  }
}

std::vector<Wide> pitches_of(const LaunchContext& context, std::size_t pointer, bool with_sizes) {
  std::vector<Wide> values;
  for (const Pitch& pitch : context.summary.pitches) {
    const Argument& given = context.launch.arguments[pitch.scalar];
    if (pitch.pointer != pointer || given.kind != Argument::Kind::integer) continue;
    if (with_sizes || context.summary.parameters[pitch.scalar].only_addresses)
      values.push_back(Wide{given.integer} * pitch.unit);
  }
  return values;
}

std::vector<int> axes_matching(const Summary& summary, const Launch& launch, const Pitch& pitch) {
  std::vector<int> axes;
  const View* view = launch.arguments[pitch.pointer].view;
  const Argument& given = launch.arguments[pitch.scalar];
  if (view == nullptr || given.kind != Argument::Kind::integer ||
      !summary.parameters[pitch.scalar].only_addresses)
    return axes;
  for (int axis = 0; axis < view->rank(); ++axis) {
    const Wide bytes = Wide{view->strides()[axis]} * view->element_size();
    if (detail::stride_matters(*view, axis) && Wide{given.integer} * pitch.unit == bytes)
      axes.push_back(axis);
  }
  return axes;
}

Ruling ruling_on(const Access& access, Verdict verdict, Rule rule, std::string reason) {
  return {.argument = access.pointer,
          .verdict = verdict,
          .rule = rule,
          .reason = std::move(reason),
          .line = access.line,
          .agrees = false};
}

std::string_view verb_for(const Access& access) {
  return access.kind == Access::Kind::load    ? "reads"
         : access.kind == Access::Kind::store ? "writes"
                                              : "updates";
}

}  // namespace strideguard::ir
