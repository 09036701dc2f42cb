#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "checks/checks.hpp"

// Looks for a loaded index that is scaled in 32 bits, in a tensor which 32 bits cannot span. The
// judge does not know the index, but it knows that some valid ones wrap around.
//
// For example, a pool has 24901 rows of 2^17 bytes, and a kernel reads `pool[row * 131072]` with a
// loaded 32-bit row. The product wraps from row 16384 on, so a third of the pool is out of reach.

namespace strideguard::ir {
namespace {

using detail::concat;

/// A part of an offset that is computed in 32 bits, and the bytes that one unit of it stands for.
struct NarrowPart {
  Id node;
  Wide unit;
  bool is_signed;
};

void collect_narrow_parts(LaunchContext& context, Id id, Wide unit,
                          std::vector<NarrowPart>& parts) {
  constexpr std::size_t max_parts = 16;
  const Expressions& expressions = context.summary.expressions;
  const Node& node = expressions[id];
  if (!expressions.is_open(id) || parts.size() == max_parts || unit > largest) return;
  const auto [left, right, unused] = node.operands;
  if (node.op == Op::sign_extend || node.op == Op::zero_extend) {
    if (expressions[left].bits == 32) parts.push_back({left, unit, node.op == Op::sign_extend});
  } else if (node.op == Op::add && left != right) {
    collect_narrow_parts(context, left, unit, parts);
    collect_narrow_parts(context, right, unit, parts);
  } else if (const auto factor = expressions.constant_in(right);
             node.op == Op::multiply && factor) {
    collect_narrow_parts(context, left, unit * std::max(Wide{*factor}, -Wide{*factor}), parts);
  }
}

/// The bytes that a loaded index with this step has to cover: those of the view, or of the axes
/// within the next one that the kernel walks apart from the narrow part.
std::int64_t span_of(const View& view, const Affine& offset, const Affine& narrow, Wide step) {
  std::int64_t span = view.byte_range().end;
  for (const Term& term : offset.terms) {
    for (const std::int64_t stride : view.strides()) {
      const Wide bytes = Wide{stride} * view.element_size();
      if (bytes > step && narrow.factor_of(term.atom) == 0 && term.factor % bytes == 0)
        span = std::min(span, narrowed(bytes));
    }
  }
  return span;
}

}  // namespace

std::optional<Ruling> find_narrow_index(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  if (view.byte_range().end <= INT32_MAX) return std::nullopt;
  context.require_one_launch();
  for (const LinearAccess& each : context.accesses(pointer)) {
    std::vector<NarrowPart> parts;
    collect_narrow_parts(context, each.access.offset, 1, parts);
    for (const auto& [node, unit, is_signed] : parts) {
      const Affine narrow = context.linearizer().value(node);
      const auto wraps = [&, unit = unit, is_signed = is_signed](const Term& term) {
        const Wide step = std::abs(term.factor) * unit;
        return context.space()[term.atom].kind == Atom::Kind::open && std::abs(term.factor) > 1 &&
               span_of(view, each.offset, narrow, step) > unit << (is_signed ? 31 : 32);
      };
      if (std::ranges::none_of(narrow.terms, wraps) || each.is_never_made()) continue;
      return ruling_on(
          each.access, Verdict::suspect, Rule::index_overflow,
          concat("the kernel ", verb_for(each.access), " it at a loaded index that it ",
                 "scales in 32 bits, which cannot reach all of this tensor"));
    }
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
