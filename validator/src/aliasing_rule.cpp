#include <algorithm>

#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

/// Which of two gets the finding: the input if there is one, since a copy of that repairs it.
std::size_t blamed(const Call& call, std::size_t a, std::size_t b) {
  return call.parameters[a].is_written() ? b : a;
}

[[gnu::cold, gnu::noinline]] void report(const Call& call, std::size_t a, std::size_t b,
                                         Overlap found, Findings& findings) {
  const std::size_t position = blamed(call, a, b);
  const std::string other = call.name(position == a ? b : a);
  const bool is_input = !call.parameters[position].is_written();

  Finding finding{.rule = Rule::aliasing,
                  .fix = is_input ? "pass a copy" : "pass separate memory",
                  .repairable = is_input};
  if (same_elements(*call.tensor(a), *call.tensor(b))) {
    finding.message = concat("it is the same view as ", other,
                             ", which is written, and the contract does not allow that.");
    finding.fix += ", or declare may_alias if the kernel works in place";
  } else if (found == Overlap::undecided) {
    finding.message = concat("whether it overlaps ", other, ", which is written, ", undecided_text);
  } else {
    finding.message =
        concat("it overlaps ", other, ", which is written, and is not the same view: ",
               "the result would depend on the order of the threads.");
  }
  findings.push_back(call.about(position, std::move(finding)));
}

template <class Visit>
void for_each_near_pair(const Call& call, const Visit& visit) {
  std::vector<const View*> views(call.size());
  for (std::size_t position = 0; position < call.size(); ++position) {
    views[position] = call.tensor(position);
  }
  for_each_meeting_pair(views, [&](std::size_t a, std::size_t b) {
    if (call.parameters[a].is_written() || call.parameters[b].is_written()) visit(a, b);
    return true;
  });
}

}  // namespace

void check_pair(const Call& call, std::size_t a, std::size_t b, Findings& findings) {
  const View* first = call.tensor(a);
  const View* second = call.tensor(b);
  // Null pointers have their own finding, and share no memory.
  if (first == nullptr || second == nullptr || first->data() == nullptr) return;
  if (second->data() == nullptr || call.in_place(a, b)) return;
  const Overlap found = overlap(*first, *second);
  if (found != Overlap::no) report(call, a, b, found, findings);
}

void check_aliasing(const Call& call, Findings& findings) {
  // Among many tensors, one finding each says enough; one a pair could run to millions.
  const bool once_each = call.fast_check->tensors.size() > FastCheck::max_paired_tensors;
  std::vector<bool> reported(call.size());
  for_each_near_pair(call, [&](std::size_t a, std::size_t b) {
    if (once_each && reported[blamed(call, a, b)]) return;
    const std::size_t before = findings.size();
    check_pair(call, a, b, findings);
    reported[blamed(call, a, b)] = findings.size() > before;
  });
}

void note_overlaps(const Call& call, Findings& findings) {
  for_each_near_pair(call, [&](std::size_t a, std::size_t b) {
    if (!(call.parameters[a].inferred || call.parameters[b].inferred) || !call.in_place(a, b)) {
      return;
    }
    findings.push_back(
        call.about(b, make_note(Rule::aliasing,
                                concat("it is the same view as ", call.name(a),
                                       ", which is right only for a kernel that works in place."),
                                "if the kernel does not, pass separate memory")));
  });
  for (std::size_t position = 0; position < call.size(); ++position) {
    const View* view = call.tensor(position);
    if (view == nullptr || call.parameters[position].is_written()) continue;
    const Overlap found = self_overlap(*view);
    const auto says_it = [&](const Finding& finding) {
      return finding.argument == position &&
             (finding.cause == LayoutCause::broadcast || finding.cause == LayoutCause::overlapping);
    };
    if (found == Overlap::no || std::ranges::any_of(findings, says_it)) continue;
    findings.push_back(call.about(
        position,
        make_note(Rule::self_overlap,
                  concat("several of its indices ", found == Overlap::yes ? "reach" : "may reach",
                         " one element, which is harmless while it is only read."),
                  "copy it before anything writes to it")));
  }
}

}  // namespace strideguard::detail
