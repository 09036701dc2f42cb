#include <algorithm>

#include <strideguard/detail/inferred.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/ir/repair.hpp>

#include "proved_ranges.hpp"
#include "translation.hpp"

// A compiler folds constants into the code, and Triton also folds in any integer that is 1. The
// code that runs then does not show which index such a stride scales. So where a folded stride
// would be different for a contiguous tensor, the bounds are judged on the code that runs, and the
// layouts on general code, which has that stride as a parameter.

namespace strideguard::detail {
namespace {

/// A field of a struct has no name that a declaration could use.
constexpr std::string_view advice_for_a_field =
    "declare the tensor's layout and strides in a Kernel around sg::packed()";

/// Whether a number equals a stride that some tensor would not have if it were contiguous.
bool equals_unusual_stride(std::span<const Argument> arguments, std::int64_t number) {
  return std::ranges::any_of(arguments, [&](const Argument& each) {
    if (each.view == nullptr || each.view->is_contiguous()) return false;
    const Dims usual = contiguous_strides(each.view->shape());
    for (int axis = 0; axis < each.view->rank(); ++axis) {
      if (stride_matters(*each.view, axis) && each.view->strides()[axis] == number &&
          usual[axis] != number)
        return true;
    }
    return false;
  });
}

bool is_derived_from_strided(const Origin& origin, std::span<const Argument> arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const View* view = arguments[i].view;
    if (view != nullptr && !view->is_contiguous() && origin.depends_on_layout_of(i)) return true;
  }
  return false;
}

}  // namespace

InferredCode::InferredCode(ir::Summary summary, const std::vector<Place>& places,
                           std::vector<ir::Trust> trust)
    : summary_(std::move(summary)),
      places_(places),
      trust_(std::move(trust)),
      is_idle_(trust_.size()),
      is_seen_to_write_(trust_.size()),
      ranges_(std::make_shared<ProvedRanges>()) {
  if (places.size() != summary_.parameters.size()) {
    throw ir::UnreadableIr("its parameters cannot be matched with the kernel's");
  }
  relevant_bits.resize(trust_.size());
  std::vector<bool> is_parameter(trust_.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!places[i].second) continue;
    relevant_bits.at(*places[i].second) = relevant_bits_of(summary_.parameters[i]);
    is_parameter[*places[i].second] = true;
    is_idle_[*places[i].second] = true;
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!places[i].second) continue;
    const ir::Formal& formal = summary_.parameters[i];
    if (formal.matters) is_idle_[*places[i].second] = false;
    if (formal.is_written && formal.escape.empty()) is_seen_to_write_[*places[i].second] = true;
  }
  for (std::size_t position = 0; position < is_parameter.size(); ++position) {
    if (!is_parameter[position]) places_.emplace_back("", position);
  }
}

InferredCode InferredCode::unreadable(const std::string& reason, const std::vector<Place>& tensors,
                                      std::vector<ir::Trust> trust) {
  ir::Summary summary;
  summary.threads = 1;
  summary.parameters.assign(tensors.size(), {.name = "",
                                             .kind = ir::Formal::Kind::pointer,
                                             .is_read = true,
                                             .is_written = true,
                                             .escape = reason});
  return {std::move(summary), tensors, std::move(trust)};
}

std::shared_ptr<const InferredCode> InferredCode::showing_strides(const Launch& launch,
                                                                  bool with_guesses) const {
  if (!general) return nullptr;
  const std::span<const Argument> arguments = launch.call.arguments;
  Positions strides;
  Positions with_ones;
  Positions with_all;
  for (const auto& [name, place] : std::span(places_).subspan(summary_.parameters.size())) {
    const std::size_t position = *place;
    const std::int64_t value = arguments[position].integer;
    if (arguments[position].kind != Argument::Kind::integer) continue;
    const Origin origin = confirmed(origin_at(launch, position), arguments, position);
    const bool is_unusual = equals_unusual_stride(arguments, value);
    const bool is_needed = contiguous_value(origin, arguments, position) != value ||
                           (origin.is_stride() && is_unusual);
    // A view with a stride of 0 may have its real stride passed apart.
    const bool may_be_stride = with_guesses && origin.kind != Origin::Kind::no_stride &&
                               (is_unusual || (value == 1 && equals_unusual_stride(arguments, 0)));
    const bool is_derived = is_derived_from_strided(origin, arguments);
    const bool is_odd = is_odd_unit_stride(origin, arguments);
    if (is_needed) strides.push_back(position);
    if (is_needed || ((may_be_stride || is_derived || is_odd) && value == 1))
      with_ones.push_back(position);
    if (is_needed || may_be_stride || is_derived || is_odd) with_all.push_back(position);
  }
  // A constant that only equals a stride, such as the size of a block, may have to stay one.
  for (const Positions& positions : {with_all, with_ones, strides}) {
    if (positions.empty()) break;
    if (auto code = general(positions)) return code;
  }
  return nullptr;
}

Verdicts InferredCode::own_verdicts(const Launch& launch, Questions questions,
                                    bool with_uses) const {
  Translation translation(*this, launch, questions);
  translation.judged.wants_footprints = with_uses;
  if (launch.read != nullptr) translation.judged.read = *launch.read;
  const ir::Judgement judgement = ir::judge(summary_, translation.judged);
  Verdicts verdicts{.worst = judgement.verdict, .depends_on_values = judgement.depends_on_values};
  for (const ir::Trust each : trust_)
    verdicts.uses.push_back({.is_waived = each == ir::Trust::all});
  for (std::size_t i = 0; i < judgement.rulings.size(); ++i) {
    ir::Ruling ruling = judgement.rulings[i];
    if (summary_.parameters[ruling.argument].field && !ruling.advice.empty())
      ruling.advice = advice_for_a_field;
    const std::string_view instead = wording_of(launch).instead_of_declaring;
    if (!instead.empty() && !ruling.advice.empty()) ruling.advice = instead;
    const auto& [name, position] = places_[ruling.argument];
    PointerVerdict& pointer = verdicts.pointers.emplace_back(PointerVerdict{
        .name = name,
        .verdict = ruling.verdict,
        .is_gathered = summary_.parameters[ruling.argument].is_gathered,
        .is_waived = ruling.is_error() && position && trust_[*position] == ir::Trust::all,
        .position = position,
        .is_read = summary_.parameters[ruling.argument].is_read,
        .is_written = summary_.parameters[ruling.argument].is_written});
    if (position && !summary_.loads_pointers) {
      const ir::Footprint& footprint = judgement.footprints[i];
      Use& use = verdicts.uses[*position];
      if (footprint.is_bounded) use.bytes = footprint.bytes;
      use.has_stores = footprint.has_stores;
      use.has_atomics = footprint.has_atomics;
    }
    if (ruling.verdict == Verdict::safe) continue;
    pointer.finding = ir::to_finding(
        ruling, translation.judged, translation.judged.names[ruling.argument], ir::Addresses::real);
    pointer.finding->argument = position;
  }
  return verdicts;
}

Verdicts InferredCode::judge_alone(const Launch& launch, bool with_uses) const try {
  const auto judged_on = [&](const std::shared_ptr<const InferredCode>& other) {
    if (other == nullptr) return own_verdicts(launch, Questions::both, with_uses);
    Verdicts verdicts = own_verdicts(launch, Questions::bounds, with_uses);
    Verdicts layouts = other->own_verdicts(launch, Questions::layouts, false);
    verdicts.worst = std::max(verdicts.worst, layouts.worst);
    for (std::size_t i = 0; i < verdicts.pointers.size(); ++i) {
      PointerVerdict& pointer = verdicts.pointers[i];
      PointerVerdict& of_layout = layouts.pointers.at(i);
      // A race that comes of misreading the layout is gone once that is repaired.
      const bool explains_race = of_layout.verdict == Verdict::suspect && pointer.finding &&
                                 pointer.finding->rule == Rule::aliasing;
      if (of_layout.verdict > pointer.verdict || explains_race) pointer = std::move(of_layout);
    }
    return verdicts;
  };
  const auto first = showing_strides(launch, false);
  Verdicts verdicts = judged_on(first);
  if (std::ranges::count(verdicts.pointers, Verdict::suspect, &PointerVerdict::verdict) == 0)
    return verdicts;
  const auto second = showing_strides(launch, true);
  return second == first ? verdicts : judged_on(second);
} catch (const InvalidArgument&) {
  return {};  // An argument is of another kind than its parameter, which the source will report.
}

std::vector<Parameter> InferredCode::contract_for(const Launch& launch,
                                                  std::span<const Finding> findings) const {
  const auto other = showing_strides(launch, false);
  const InferredCode& code = other != nullptr ? *other : *this;
  const Call& call = launch.call;
  std::vector<bool> is_faulty(code.places_.size());
  bool repairs_a_declared_layout = false;
  for (const Finding& finding : findings) {
    if (!finding.argument || call.tensor(*finding.argument) == nullptr) continue;
    // A contiguous tensor may be out of bounds because it is walked by another's stride.
    if (finding.rule != Rule::layout && finding.rule != Rule::out_of_bounds && !finding.repairable)
      continue;
    is_faulty[std::ranges::find(code.places_, finding.argument, &Place::second) -
              code.places_.begin()] = true;
    repairs_a_declared_layout |= trust_[*finding.argument] == ir::Trust::layout;
  }
  const std::vector<bool> is_copied =
      ir::tensors_to_copy(code.summary_, Translation(code, launch).judged, std::move(is_faulty));

  std::vector<Parameter> parameters(call.parameters.begin(), call.parameters.end());
  for (std::size_t position = 0; position < call.size(); ++position) {
    // A signature has no names, and a stride names its tensor.
    if (parameters[position].name.empty())
      parameters[position].name = concat("argument ", position);
  }
  std::vector<bool> may_move(call.size());
  for (std::size_t i = 0; i < is_copied.size(); ++i) {
    if (!is_copied[i]) continue;
    const std::size_t position = *code.places_[i].second;
    may_move[position] = !call.arguments[position].view->is_contiguous();
    if (trust_[position] != ir::Trust::none) continue;
    parameters[position].layout = {};
    const auto own = static_cast<std::size_t>(std::ranges::find(places_, position, &Place::second) -
                                              places_.begin());
    if (own >= summary_.parameters.size()) continue;
    const ir::Formal& formal = summary_.parameters[own];
    parameters[position].align = std::max(parameters[position].align, formal.align);
    // The source's roles may come from code that a constant has since left out.
    if (parameters[position].inferred && !formal.is_written) {
      parameters[position].role = Role::in;
      parameters[position].shared = false;
    }
  }
  for (std::size_t position = 0; position < call.size(); ++position) {
    Parameter& parameter = parameters[position];
    if (parameter.role != Role::undeclared) continue;
    const Origin origin = confirmed(origin_at(launch, position), call.arguments, position);
    if (origin.kind == Origin::Kind::stride && may_move[origin.tensors[0]]) {
      parameter.role = Role::stride;
      parameter.of = {parameters[origin.tensors[0]].name};
      parameter.axis = origin.axis;
      parameter.scale = origin.scale;
      parameter.value_type = parameter.value_type.value_or(Dtype::int64);
    } else if (origin.kind != Origin::Kind::unknown || !repairs_a_declared_layout) {
      parameter.role = Role::scalar;  // It is for obstacle_to() to say whether it goes stale.
    }
  }
  return parameters;
}

std::vector<Decision::Integer> InferredCode::stale_strides(const Launch& launch) const {
  const std::span<const Argument> arguments = launch.call.arguments;
  std::vector<Decision::Integer> integers;
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const Origin origin = confirmed(origin_at(launch, position), arguments, position);
    const std::int64_t value = contiguous_value(origin, arguments, position);
    if (origin.kind == Origin::Kind::foreign_stride && !origin.tensors.empty() &&
        value != arguments[position].integer)
      integers.push_back({position, value, sizeof(value)});
  }
  return integers;
}

std::optional<Obstacle> InferredCode::obstacle_to(const Launch& launch,
                                                  std::span<const Argument> repaired) const {
  const auto other = showing_strides(launch, false);
  const InferredCode& code = other != nullptr ? *other : *this;
  const Translation translation(code, launch);
  auto found =
      ir::find_repair_obstacle(code.summary_, translation.judged, translation.translate(repaired));
  if (!found) return std::nullopt;
  const std::span<const ir::Formal> formals = code.summary_.parameters;
  if (found->argument < formals.size() && formals[found->argument].field && !found->advice.empty())
    found->advice = advice_for_a_field;
  return Obstacle{code.places_[found->argument].second.value_or(launch.call.size()),
                  std::move(found->reason), std::move(found->advice)};
}

std::vector<std::string> InferredCode::read_only() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < summary_.parameters.size(); ++i) {
    const ir::Formal& formal = summary_.parameters[i];
    if (formal.kind == ir::Formal::Kind::pointer && !formal.is_written)
      names.push_back(places_[i].first);
  }
  return names;
}

std::string InferredCode::arguments_text(std::span<const std::string> words) const {
  const auto word_at = [&](std::size_t i) {
    return places_[i].second ? words[*places_[i].second] : "?";
  };
  std::string text;
  for (std::size_t position = 0; position < summary_.arity(); ++position) {
    std::string fields;
    std::int64_t last = -1;
    for (std::size_t i = summary_.parameters.size(); i-- > summary_.arity();) {
      // Of two fields at one offset, the wider comes last, and has the other in it.
      const ir::Field& field = *summary_.parameters[i].field;
      if (field.position == position && std::exchange(last, field.offset) != field.offset)
        fields = concat(field.offset, ":", word_at(i), fields.empty() ? "" : ",", fields);
    }
    text += concat(position > 0 ? "," : "",
                   fields.empty() ? word_at(position) : concat("{", fields, "}"));
  }
  return text;
}

}  // namespace strideguard::detail
