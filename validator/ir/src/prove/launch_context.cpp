#include "prove/launch_context.hpp"

#include <cstdlib>

#include <strideguard/detail/text.hpp>

// Builds the launch context in one arena, which is freed with it. It also finds the indices that an
// offset is made of. For example, the mask `128 b + t < n` shows that b and t are parts of one
// index, which b moves by 128 a step.

namespace strideguard::ir {
namespace {

constexpr std::size_t usual_bytes_per_node = 160;

}  // namespace

LaunchContext::LaunchContext(const Summary& its_summary, const Launch& its_launch,
                             const SizeRange* range)
    : summary(its_summary),
      launch(its_launch),
      memory_(usual_bytes_per_node * (summary.expressions.size() + 64)),
      space_(memory_),
      linearizer_(summary, launch, space_, range),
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

Origin LaunchContext::origin(std::size_t argument) const {
  return launch.origins.empty() ? Origin{}
                                : confirmed(launch.origins[argument], launch.arguments, argument);
}

std::string LaunchContext::name(std::size_t argument) const {
  if (!launch.names.empty()) return launch.names[argument];
  const bool is_named =
      argument < summary.parameters.size() && !summary.parameters[argument].name.empty();
  if (argument < summary.parameters.size() && summary.parameters[argument].field) {
    const auto [position, offset] = *summary.parameters[argument].field;
    return detail::concat("byte ", offset, " of ", name(position));
  }
  return is_named ? summary.parameters[argument].name : detail::concat("argument ", argument + 1);
}

std::vector<bool> LaunchContext::scalars_that_move(std::size_t pointer, bool or_condition) const {
  std::vector<Id> roots;
  for (const LinearAccess& each : accesses(pointer)) {
    roots.push_back(each.access.offset);
    if (or_condition) roots.push_back(each.access.condition);
  }
  for (const Id id : summary.expressions.cone(roots)) {
    const Node& node = summary.expressions[id];
    if (node.op != Op::runs) continue;
    for (const LoopTest& test : summary.loops[node.value].tests)
      roots.insert(roots.end(), {test.first, test.step, test.limit});
  }
  std::vector<bool> moves(launch.arguments.size());
  for (const Id id : summary.expressions.cone(roots)) {
    const Node& node = summary.expressions[id];
    if (node.op == Op::scalar) moves[node.value] = true;
  }
  return moves;
}

IndexSteps masked_steps(LaunchContext& context, const PathCondition& condition,
                        const Affine& offset) {
  IndexSteps steps;
  const auto add_if_walked = [&](const Affine& side) {
    const Affine compared = context.linearizer().without_sizes(side);
    if (compared.is_constant()) return;
    const Affine index = context.space().shrunk(compared, compared.step());
    if (offset.multiple_of(index) == 0) return;
    for (const Term& term : index.terms) steps.push_back({term.atom, std::abs(term.factor)});
  };
  for (const Id id : condition.comparisons()) {
    const Node& node = context.summary.expressions[id];
    if (operand_count(node.op) != 2) continue;
    for (const Id side : std::span(node.operands).first(2))
      add_if_walked(context.linearizer().value(side));
  }
  // These include the loops' tests.
  for (const Affine& inequality : condition.inequalities().affines()) {
    if (std::ranges::count(context.linearizer().grid_limits(), inequality) == 0)
      add_if_walked(inequality);
  }
  return steps;
}

IndexSteps open_steps(const Space& space, const PathCondition& condition, const Affine& offset) {
  IndexSteps steps;
  for (const Term& term : offset.terms) {
    std::int64_t step = space[term.atom].kind == Atom::Kind::open ? 1 : 0;
    for (const Affine& limit : condition.open_limits()) {
      const std::int64_t factor = std::abs(limit.factor_of(term.atom));
      if (factor != 0) step = std::max(step, term.factor % factor == 0 ? factor : 1);
    }
    if (step != 0) steps.push_back({term.atom, step});
  }
  return steps;
}

Affine without(const Space& space, const Affine& affine, const IndexSteps& steps) {
  Affine known = affine;
  for (const Term& step : steps) known = space.without(known, step.atom);
  return known;
}

Ruling ruling_on(const Access& access, Verdict verdict, Rule rule, std::string reason) {
  return {.argument = access.pointer,
          .verdict = verdict,
          .rule = rule,
          .reason = std::move(reason),
          .line = access.line};
}

std::string_view verb_for(const Access& access) {
  return access.kind == Access::Kind::load    ? "reads"
         : access.kind == Access::Kind::store ? "writes"
                                              : "updates";
}

}  // namespace strideguard::ir
