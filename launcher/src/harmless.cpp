#include "harmless.hpp"

#include <algorithm>

#include <strideguard/overlap.hpp>

namespace strideguard::detail {
namespace {

/// Whether the kernel may write through one of two tensors what it reaches through the other.
bool may_conflict(const View& a, const Use& of_a, const View& b, const Use& of_b) {
  const auto writes = [](const Use& use) { return use.has_stores || use.has_atomics; };
  const auto is_unused = [](const Use& use) { return use.bytes && use.bytes->size() == 0; };
  if (of_b.is_waived || is_unused(of_a) || is_unused(of_b) || !(writes(of_a) || writes(of_b)))
    return false;
  if (of_a.bytes && of_b.bytes) {
    const auto distance = static_cast<std::int64_t>(b.address() - a.address());
    if (of_a.bytes->end <= distance + of_b.bytes->begin ||
        distance + of_b.bytes->end <= of_a.bytes->begin)
      return false;
  }
  return overlap(a, b) != Overlap::no;
}

bool has_conflict(const Call& call, std::span<const Use> uses, std::size_t position) {
  for (std::size_t other = 0; other < call.size(); ++other) {
    if (other != position && call.tensor(other) != nullptr && !call.in_place(position, other) &&
        may_conflict(*call.tensor(position), uses[position], *call.tensor(other), uses[other]))
      return true;
  }
  return false;
}

}  // namespace

void drop_harmless(const Call& call, std::span<const Use> uses, std::vector<Finding>& findings) {
  if (uses.empty()) return;
  std::erase_if(findings, [&](const Finding& finding) {
    if (!finding.argument) return false;
    const std::size_t position = *finding.argument;
    if (uses[position].is_waived) return true;
    // A role that the user has declared stands, whatever this launch does.
    if (!call.parameters[position].inferred) return false;
    if (finding.rule == Rule::self_overlap) return !uses[position].has_stores;
    return finding.rule == Rule::aliasing && !has_conflict(call, uses, position);
  });
}

}  // namespace strideguard::detail
