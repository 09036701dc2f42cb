#include <cstdlib>
#include <numeric>

#include <strideguard/layout.hpp>

#include "checks/checks.hpp"

// Recognises launches whose result does not depend on the order of the elements in memory. A flat
// walk over a transposed tensor is usually a mistake, but it is right if the kernel is elementwise
// and all its operands are transposed alike.
//
// The method is dependence analysis: each dependence of a store on a load must have a distance of 0
// elements, unless the load is of a one-element tensor. Which elements are stored must not depend
// on their positions either. So the stores must leave no gap, and a mask may only cut off what lies
// beyond the tensor or beyond a row.
//
// For example, let x and out both be [250, 8] with strides (1, 250), and let i cover 0..1999.
// `out[i] = 2 * x[i]` is right in any order. `out[i] = x[i ^ 1]` is not, since it swaps neighbours
// along axis 0 where a contiguous tensor has them along axis 1. Nor is `if (i % 8 == 7) out[i] =
// x[i]`.

namespace strideguard::ir {
namespace {

bool have_one_order(const View& a, const View& b) {
  if (a.is_contiguous() && b.is_contiguous()) return true;
  if (a.shape() != b.shape()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (detail::stride_matters(a, axis) && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

/// Whether, for every thread, the stored and the loaded byte are in elements at the same position
/// in their tensors' memory.
bool stays_in_place(LaunchContext& context, const Dependence& dependence) {
  const auto element_at = [&](std::size_t number, std::int64_t byte) -> std::optional<Affine> {
    const Access& access = context.summary.accesses[number];
    const Affine offset = context.linearizer().value(access.offset);
    const std::int64_t size = context.view(access.pointer)->element_size();
    if (offset.is_open || offset.step() % size != 0) return std::nullopt;
    return context.space().shrunk(offset.plus(byte), size);
  };
  for (const std::size_t number : {dependence.store, dependence.load}) {
    if (context.linearizer().truth(context.summary.accesses[number].condition) == false)
      return true;
    if (context.view(context.summary.accesses[number].pointer) == nullptr) return false;
  }
  if (context.view(context.summary.accesses[dependence.load].pointer)->count() == 1) return true;
  const std::optional<Affine> stored = element_at(dependence.store, dependence.stored_byte);
  return stored && stored == element_at(dependence.load, dependence.loaded_byte);
}

/// Whether the threads that fail an inequality would have gone on into the next row. For
/// `x[96 * row + col]`, that is so of `col < 96` and not of `col < 90`.
bool ends_a_row(const Affine& offset, const Affine& inequality) {
  const std::int64_t step = -offset.multiple_of(inequality);
  const auto is_limited = [](const Term& term) { return term.factor < 0; };
  if (step <= 0 || !std::ranges::all_of(inequality.terms, is_limited)) return false;
  std::int64_t pitch = 0;
  for (const Term& term : offset.terms) {
    if (inequality.factor_of(term.atom) == 0 && term.factor >= step)
      pitch = std::gcd(pitch, term.factor);
  }
  const Wide cut = Wide{offset.constant / step} * step + Wide{step} * (inequality.constant + 1);
  return pitch > 0 && cut > 0 && cut % pitch == 0;
}

/// Whether the access's path condition keeps it from no element of a dense view.
bool masks_no_element(LaunchContext& context, const LinearAccess& each, const View& view) {
  const Space& space = context.space();
  const auto is_in_offset = [&](const Term& term) { return each.offset.factor_of(term.atom) != 0; };
  const auto is_plain = [&](const Term& term) {
    const Atom::Kind kind = space[term.atom].kind;
    return kind == Atom::Kind::variable || kind == Atom::Kind::thread_bit;
  };
  const auto is_harmless = [&](const Affine& inequality) {
    // Where several threads have one element, Triton lets only the first of them store it.
    if (std::ranges::none_of(inequality.terms, is_in_offset))
      return std::ranges::all_of(inequality.terms, is_plain) && inequality.constant >= 0;
    Inequalities failed(space);
    failed.add(space.negation(inequality));
    return failed.implies(each.offset.plus(-view.bytes())) || ends_a_row(each.offset, inequality);
  };
  return each.condition.is_exact() && std::ranges::all_of(each.offset.terms, is_plain) &&
         std::ranges::all_of(each.condition.inequalities().affines(), is_harmless);
}

/// Sorts ranges, and joins those that touch.
void join_ranges(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  std::vector<ByteRange> joined;
  for (const ByteRange& range : ranges) {
    if (joined.empty() || range.begin > joined.back().end) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  ranges = std::move(joined);
}

/// Adds to the ranges all that a term moves them to. False if they would be too many.
bool repeat_ranges(std::vector<ByteRange>& ranges, std::int64_t factor, Range values) {
  constexpr std::int64_t max_ranges = 4096;
  const std::int64_t step = std::abs(factor);
  const std::int64_t first = factor * (factor > 0 ? values.low : values.high);
  const std::int64_t more = values.high - values.low;
  std::vector<ByteRange> moved;
  for (const ByteRange& range : ranges) {
    if (range.size() >= step) {
      moved.push_back({range.begin + first, range.end + first + step * more});
      continue;
    }
    if (std::ssize(moved) + more > max_ranges) return false;
    for (std::int64_t shift = first; shift <= first + step * more; shift += step)
      moved.push_back({range.begin + shift, range.end + shift});
  }
  ranges = std::move(moved);
  join_ranges(ranges);
  return true;
}

/// Whether the stores would reach every byte of a dense view, if they had no masks.
bool stores_everywhere(LaunchContext& context, std::size_t pointer) {
  // The stores of an unrolled loop differ only in their constants, and fill each other's gaps.
  std::vector<std::pair<Affine, std::vector<ByteRange>>> families;
  for (const LinearAccess& each : context.accesses(pointer)) {
    if (each.access.kind != Access::Kind::store) continue;
    const Affine terms = each.offset.plus(-each.offset.constant);
    auto family =
        std::ranges::find_if(families, [&](const auto& one) { return one.first == terms; });
    if (family == families.end()) family = families.insert(family, {terms, {}});
    family->second.push_back({each.offset.constant, each.offset.constant + each.access.width});
  }
  std::vector<ByteRange> stored;
  for (auto& [affine, ranges] : families) {
    std::vector<Term> terms(affine.terms.begin(), affine.terms.end());
    std::ranges::sort(terms, {}, [](const Term& term) { return std::abs(term.factor); });
    join_ranges(ranges);
    for (const Term& term : terms) {
      if (!repeat_ranges(ranges, term.factor, context.space()[term.atom].range)) return false;
    }
    stored.insert(stored.end(), ranges.begin(), ranges.end());
  }
  join_ranges(stored);
  return std::ranges::any_of(stored, [&](const ByteRange& range) {
    return range.begin <= 0 && range.end >= context.view(pointer)->bytes();
  });
}

/// The pointers through which the kernel reaches more than one element.
std::vector<std::size_t> operands_of(const LaunchContext& context) {
  std::vector<std::size_t> operands;
  for (std::size_t pointer = 0; pointer < context.summary.parameters.size(); ++pointer) {
    const View* view = context.view(pointer);
    if (view != nullptr && view->count() > 1 && !context.accesses(pointer).empty())
      operands.push_back(pointer);
  }
  return operands;
}

}  // namespace

bool is_elementwise(LaunchContext& context) {
  const Summary& summary = context.summary;
  const auto escapes = [](const Formal& formal) { return !formal.escape.empty(); };
  const auto is_in_place = [&](const Dependence& each) { return stays_in_place(context, each); };
  if (!summary.dependences || summary.has_hidden_pointers ||
      std::ranges::any_of(summary.parameters, escapes) ||
      !std::ranges::all_of(*summary.dependences, is_in_place)) {
    return false;
  }
  bool writes_an_operand = false;
  std::vector<const PathCondition*> harmless;
  for (const std::size_t pointer : operands_of(context)) {
    for (const LinearAccess& each : context.accesses(pointer)) {
      if (!masks_no_element(context, each, *context.view(pointer))) return false;
      harmless.push_back(&each.condition);
    }
    if (!summary.parameters[pointer].is_written) continue;
    if (!stores_everywhere(context, pointer)) return false;
    writes_an_operand = true;
  }
  // A mask on the load of a one-element tensor could pick out positions as well.
  for (std::size_t pointer = 0; pointer < summary.parameters.size(); ++pointer) {
    for (const LinearAccess& each : context.accesses(pointer)) {
      const bool is_unmasked =
          each.condition.is_exact() && each.condition.inequalities().affines().empty();
      if (!is_unmasked && std::ranges::count(harmless, &each.condition) == 0) return false;
    }
  }
  return writes_an_operand;
}

bool is_order_free(LaunchContext& context) {
  const std::vector<std::size_t> operands = operands_of(context);
  const auto is_like_the_first = [&](std::size_t pointer) {
    const View& view = *context.view(pointer);
    return detail::is_dense(view) && view.byte_range().begin == 0 &&
           have_one_order(*context.view(operands[0]), view);
  };
  return std::ranges::all_of(operands, is_like_the_first) && is_elementwise(context);
}

}  // namespace strideguard::ir
