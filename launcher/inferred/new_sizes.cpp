#include <algorithm>

#include "proved_ranges.hpp"
#include "translation.hpp"

// The part of InferredCode that spares a launch its judgement, if it differs from earlier ones only
// in its sizes. ProvedRanges keeps the ranges, and this file says what a range must fix and prove.

namespace strideguard::detail {
namespace {

/// Adds all that a judgement depends on, but for the numbers that a size range has formulas for.
void add_all_but_numbers(Key& key, const Launch& launch, std::span<const Argument> arguments,
                         std::span<const std::uint64_t> relevant_bits) {
  const Extents& block = launch.config.block;
  key.add(launch.call.fast_check->serial, launch.origins != nullptr ? launch.origins->serial : 0,
          block.x, block.y, block.z, launch.read != nullptr);
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const Argument& each = arguments[position];
    key.add(each.kind, each.beyond_int64, each.stride_of, each.axis, each.scale,
            each.kind == Argument::Kind::boolean && each.integer != 0);
    if (const View* view = each.view) {
      key.add(view->dtype(), view->rank(), view->address() == 0,
              view->address() & relevant_bits[position]);
    }
  }
}

}  // namespace

std::optional<ir::Judgement> InferredCode::own_judgement(const Launch& launch, ir::SizeRange range,
                                                         Questions questions) const {
  Translation translation(*this, launch, questions);
  if (launch.read != nullptr) translation.judged.read = *launch.read;
  const std::vector<std::size_t> starts = std::exchange(range.starts, {});
  for (const auto& [name, position] : places_)
    range.starts.push_back(position ? starts[*position] : 0);
  range.formulas[0].per_tile *= summary_.blocks_per_program;
  return ir::judge_throughout(summary_, translation.judged, range);
}

bool InferredCode::hold_throughout(const Verdicts& verdicts, const Launch& launch,
                                   const ir::SizeRange& range) const {
  // The code is for one value of each constant, and those choose the general code too.
  for (const auto& [name, place] : std::span(places_).subspan(summary_.parameters.size())) {
    if (launch.call.arguments[*place].kind == Argument::Kind::integer &&
        range.formulas[range.starts[*place]].varies())
      return false;
  }
  const auto other = showing_strides(launch, false);
  std::optional<ir::Judgement> all =
      own_judgement(launch, range, other == nullptr ? Questions::both : Questions::bounds);
  if (!all) return false;
  if (other != nullptr) {
    // A range leaves idle numbers out, so the general code must have no use for them either.
    if (!std::ranges::equal(is_idle_, other->is_idle_, std::less_equal{})) return false;
    const auto layouts = other->own_judgement(launch, range, Questions::layouts);
    if (!layouts) return false;
    for (std::size_t i = 0; i < all->rulings.size(); ++i)
      all->rulings[i].verdict = std::max(all->rulings[i].verdict, layouts->rulings.at(i).verdict);
  }
  return std::ranges::equal(all->rulings, verdicts.pointers, {}, &ir::Ruling::verdict,
                            &PointerVerdict::verdict);
}

Verdicts InferredCode::judge(const Launch& launch, bool with_uses) const {
  if (with_uses) return judge_alone(launch, with_uses);  // What a launch touches has its sizes.
  std::vector<Argument> arguments = filled_in(launch.call);
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    // A number such as a seed is no part of a range, and may be anything.
    if (!is_idle_[position] || arguments[position].view != nullptr) continue;
    const Origin::Kind origin = origin_at(launch, position).kind;
    if (origin == Origin::Kind::unknown || origin == Origin::Kind::no_stride)
      arguments[position].integer = 0;
  }
  Key key;
  add_all_but_numbers(key, launch, arguments, relevant_bits);
  const Extents& grid = launch.config.grid;
  const ProvedRanges::Sample sample{key.bytes(), arguments,
                                    ir::numbers_of({grid.x, grid.y, grid.z}, arguments)};
  if (std::optional<Verdicts> known = ranges_->find(sample)) {
    // The note on an undecided pointer shows its tensor.
    for (PointerVerdict& pointer : known->pointers) {
      if (pointer.finding && pointer.position && arguments[*pointer.position].view != nullptr)
        pointer.finding->subject = to_string(arguments[*pointer.position]);
    }
    return std::move(*known);
  }

  Verdicts verdicts = judge_alone(launch, with_uses);
  if (verdicts.worst < Verdict::suspect && !verdicts.pointers.empty() &&
      !verdicts.depends_on_values) {
    ranges_->learn(sample, verdicts, [&](const ir::SizeRange& range) {
      return hold_throughout(verdicts, launch, range);
    });
  }
  return verdicts;
}

std::int64_t InferredCode::launches_in_ranges() const { return ranges_->hits(); }

}  // namespace strideguard::detail
