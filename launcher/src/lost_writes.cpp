#include "lost_writes.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "decision_cache.hpp"

namespace strideguard::detail {
namespace {

/// Whether the argument has the original's elements in other memory, and the original could hold
/// what is written there. `reshape()` makes no copy of some strided tensors.
bool is_copied(const Launch& launch, const Original& each) {
  const View& argument = *launch.call.tensor(each.position);
  const View& original = each.view;
  return argument.is_contiguous() && argument.count() == original.count() &&
         argument.dtype() == original.dtype() && argument.device() == original.device() &&
         !ranges_meet(argument, original) && !original.is_read_only() &&
         self_overlap(original) == Overlap::no;
}

Finding finding_for(const Launch& launch, const Original& original, Verdict verdict) {
  const std::string& name = original.name;
  Finding finding = launch.call.about(
      original.position,
      {.rule = Rule::layout,
       .message = concat(verdict, ": the kernel writes to a copy that ", original.function,
                         "() has made of its parameter ", name, ", which is ",
                         to_string(Argument(original.view)), ". The caller's tensor is left as ",
                         "it was, though a contiguous one would be changed."),
       .fix = concat("copy the result back to ", name, ", or use clone() if ", name,
                     " is not to be changed")});
  finding.severity = original.is_wanted ? Severity::error : Severity::note;
  finding.repairable = original.is_wanted;
  return finding;
}

/// Why a write-back might not leave the original as the call would leave a contiguous tensor.
std::string obstacle_to(const Launch& launch, const Decision& decision, const Original& original) {
  const View& view = original.view;
  if (!original.obstacle.empty()) return original.obstacle;
  if (decision.verdicts.uses[original.position].has_atomics)
    return concat(original.name, " is written atomically, so other work may be adding to it too");
  if (view.is_conj() || view.is_neg()) return concat(original.name, " has a lazy bit");
  const auto meets = [&](const View& other) { return overlap(view, other) != Overlap::no; };
  const auto is_rival = [&](const Original& each) {
    return &each != &original && meets(each.view);
  };
  if (std::ranges::any_of(launch.originals, is_rival) ||
      std::ranges::any_of(launch.call.arguments,
                          [&](const Argument& each) { return each.view && meets(*each.view); }))
    return concat(original.name, " overlaps another tensor of the launch, and its copy does not");
  const Circumstances& circumstances = decision.circumstances;
  if (circumstances.max_copy_bytes && view.bytes() > *circumstances.max_copy_bytes) {
    return concat("a write-back to ", original.name, " takes ", view.bytes(),
                  " bytes, and max_copy_bytes is ", *circumstances.max_copy_bytes);
  }
  if (circumstances.is_capturing && !circumstances.is_capture_safe)
    return "the stream is being captured, and the graph would outlive the allocator's memory";
  return "";
}

}  // namespace

void add_originals(Key& key, const Launch& launch) {
  for (const Original& each : launch.originals) {
    if (!is_copied(launch, each)) continue;
    key.add(each.position, each.is_wanted);
    add_tensor(key, each.view, 0);
  }
}

std::vector<Finding> find_lost_writes(const Launch& launch, Verdicts& verdicts) {
  std::vector<Finding> findings;
  for (const Original& original : launch.originals) {
    const auto pointer = std::ranges::find(verdicts.pointers, std::optional(original.position),
                                           &PointerVerdict::position);
    if (!is_copied(launch, original) || pointer == verdicts.pointers.end() ||
        pointer->verdict >= Verdict::suspect)
      continue;
    const Use& use = verdicts.uses[original.position];
    if (!use.has_stores && !use.has_atomics) continue;
    pointer->verdict = original.is_wanted ? Verdict::suspect : Verdict::undecided;
    pointer->finding = finding_for(launch, original, pointer->verdict);
    pointer->is_waived = original.is_wanted && use.is_waived;
    verdicts.worst = std::max(verdicts.worst, pointer->verdict);
    if (original.is_wanted && !use.is_waived) findings.push_back(*pointer->finding);
  }
  return findings;
}

void plan_write_backs(const Launch& launch, const Decision& decision, Policy policy,
                      RepairPlan& plan) {
  for (const Finding& finding : std::span(decision.findings).last(decision.lost_writes)) {
    const std::size_t position = *finding.argument;
    if (policy_at(launch.call, position, policy) != Policy::copy) {
      plan.remaining.push_back(finding);
      continue;
    }
    const Original& original = *std::ranges::find(launch.originals, position, &Original::position);
    std::string reason = obstacle_to(launch, decision, original);
    if (!reason.empty() && !plan.obstacle) plan.obstacle = {position, std::move(reason), {}};
    const View& copy = *launch.call.tensor(position);
    const Dims& shape = original.view.shape();
    plan.write_backs.push_back({.positions = {position},
                                .original = original.view,
                                .copy = copy.as_strided(shape, contiguous_strides(shape)),
                                .align = copy.element_size(),
                                .bytes = copy.bytes(),
                                .write_back = true});
  }
}

}  // namespace strideguard::detail
