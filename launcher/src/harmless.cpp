#include "harmless.hpp"

#include <algorithm>

#include <strideguard/overlap.hpp>

namespace strideguard::detail {
namespace {

/// Whether the kernel may write through one of two tensors what it reaches through the other.
bool may_conflict(const View& a, const Use& of_a, const View& b, const Use& of_b) {
  const auto writes = [](const Use& use) { return use.has_stores || use.has_atomics; };
  const auto is_unused = [](const Use& use) { return use.bytes && use.bytes->size() == 0; };
  if (is_unused(of_a) || is_unused(of_b) || !(writes(of_a) || writes(of_b))) return false;
  if (of_a.bytes && of_b.bytes) {
    const auto distance = static_cast<std::int64_t>(b.address() - a.address());
    if (of_a.bytes->end <= distance + of_b.bytes->begin ||
        distance + of_b.bytes->end <= of_a.bytes->begin)
      return false;
  }
  return overlap(a, b) != Overlap::no;
}

/// The tensors that the kernel may write where it also reaches this one, or the other way round.
std::vector<std::size_t> conflicts_of(const Call& call, std::span<const Use> uses,
                                      std::size_t position) {
  std::vector<std::size_t> others;
  for (std::size_t other = 0; other < call.size(); ++other) {
    if (other != position && call.tensor(other) != nullptr && !call.in_place(position, other) &&
        may_conflict(*call.tensor(position), uses[position], *call.tensor(other), uses[other]))
      others.push_back(other);
  }
  return others;
}

}  // namespace

std::vector<Finding> drop_harmless(const Call& call, std::span<const Use> uses,
                                   std::vector<Finding>& findings) {
  std::vector<Finding> waived;
  if (uses.empty()) return waived;
  const auto is_waived = [&](std::size_t position) { return uses[position].is_waived; };
  std::erase_if(findings, [&](const Finding& finding) {
    if (!finding.argument) return false;
    const std::size_t position = *finding.argument;
    // A role that the user has declared stands, whatever this launch does.
    const bool is_inferred = call.parameters[position].inferred;
    if (is_inferred && finding.rule == Rule::self_overlap && !uses[position].has_stores)
      return true;
    if (is_inferred && finding.rule == Rule::aliasing) {
      const std::vector<std::size_t> others = conflicts_of(call, uses, position);
      if (others.empty()) return true;
      if (!is_waived(position) && std::ranges::all_of(others, is_waived)) {
        for (const std::size_t other : others) waived.push_back(call.about(other, finding));
        return true;
      }
    }
    if (is_waived(position)) waived.push_back(finding);
    return is_waived(position);
  });
  return waived;
}

void adapt_to_whole_call(std::vector<Finding>& findings) {
  std::erase_if(findings, [](const Finding& each) { return each.rule == Rule::aliasing; });
  for (Finding& each : findings) each.repairable |= each.rule == Rule::lazy_flag;
}

}  // namespace strideguard::detail
