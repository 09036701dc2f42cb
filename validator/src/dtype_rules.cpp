#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

bool is_listed(const Parameter& parameter, Dtype dtype) {
  return parameter.dtypes.empty() || parameter.dtypes.contains(dtype);
}

/// The tensor that gives a dtype variable its value: the first that can, or failing that the first
/// that could be converted to follow another.
std::optional<std::size_t> variable_source(const Call& call, const Parameter& user) {
  std::optional<std::size_t> convertible;
  for (std::size_t position = 0; user.dtype_slot >= 0 && position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (parameter.dtype_slot != user.dtype_slot) continue;
    const View* view = call.tensor(position);
    if (view == nullptr || !is_listed(parameter, view->dtype())) continue;
    if (!parameter.convert) return position;
    if (!convertible) convertible = position;
  }
  return convertible;
}

Promotion promotion_for(const Call& call, const Parameter& parameter) {
  Promotion promotion;
  for (const std::size_t operand : parameter.sources) {
    const Parameter& declared = call.parameters[operand];
    const Argument& argument = call.arguments[operand];
    if (declared.is_tensor()) {
      if (call.tensor(operand) != nullptr) promotion.add(argument);
    } else if (argument.kind != Argument::Kind::absent) {
      promotion.add(argument);
    } else if (const std::optional<Dtype> dtype = declared.dtypes.only()) {
      // Only a scalar's kind counts, and its declared dtype tells that.
      promotion.add(*dtype == Dtype::boolean     ? Argument(false)
                    : info(*dtype).is_integral() ? Argument(0)
                                                 : Argument(0.0));
    }
  }
  return promotion;
}

std::string operands_text(const Call& call, const Parameter& parameter) {
  std::vector<std::string> operands;
  for (const std::size_t operand : parameter.sources) {
    const View* view = call.tensor(operand);
    operands.push_back(
        concat(call.name(operand), view != nullptr ? concat(" (", view->dtype(), ")") : ""));
  }
  return list_text(operands, " and ");
}

[[gnu::cold, gnu::noinline]] Finding dtype_finding(const Call& call, std::size_t position,
                                                   DtypeSet accepted) {
  const Parameter& parameter = call.parameters[position];
  const Dtype given = call.tensor(position)->dtype();
  Finding finding{.rule = Rule::dtype,
                  .fix = accepted.empty() ? "convert the operands to one dtype"
                                          : concat("convert it to ", accepted),
                  .repairable = parameter.convert && best_conversion(given, accepted)};
  const std::optional<std::size_t> source = variable_source(call, parameter);
  if (!is_listed(parameter, given)) {
    finding.message = concat("the kernel needs ", parameter.dtypes,
                             ", and would misread the bits of ", given, ".");
    if (!info(given).is_integral() && !accepted.empty() &&
        std::ranges::all_of(dtype_table, [&](const DtypeInfo& row) {
          return row.is_integral() || !accepted.contains(row.dtype);
        }))
      finding.fix = concat(
          "declare its dtype as ", given,
          " if the kernel takes its bits as integers, since a conversion would round its values");
  } else if (source && call.tensor(*source)->dtype() != given) {
    finding.message = concat("the kernel needs the dtype of ", call.name(*source), ", which is ",
                             call.tensor(*source)->dtype(), ".");
  } else if (const std::optional<Dtype> promoted = promotion_for(call, parameter).result()) {
    finding.message = concat("the kernel needs ", *promoted, ", the result type of ",
                             operands_text(call, parameter), ".");
  } else {
    finding.message = concat("the kernel needs the result type of ", operands_text(call, parameter),
                             ", and they have none.");
  }
  return finding;
}

std::string range_text(Dtype dtype) {
  const DtypeInfo& type = info(dtype);
  if (type.is_integral()) {
    return concat("from ", integer_range(type).lowest, " to ", integer_range(type).highest);
  }
  const double largest = largest_finite(type.format);
  const bool positive = type.format.specials == Specials::exponent_only;
  return concat("from ", real_text(positive ? decode(0, type.format) : -largest), " to ",
                real_text(largest));
}

}  // namespace

DtypeSet accepted_dtypes(const Call& call, std::size_t position) {
  const Parameter& parameter = call.parameters[position];
  DtypeSet accepted = parameter.dtypes.empty() ? DtypeSet::all() : parameter.dtypes;
  if (const std::optional<std::size_t> source = variable_source(call, parameter)) {
    accepted = accepted & call.tensor(*source)->dtype();
  }
  if (const Promotion promotion = promotion_for(call, parameter); !promotion.empty()) {
    const std::optional<Dtype> promoted = promotion.result();
    accepted = promoted ? accepted & *promoted : DtypeSet{};
  }
  return accepted;
}

void check_dtypes(const Call& call, Findings& findings) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const View* view = call.tensor(position);
    if (view == nullptr) continue;
    const DtypeSet accepted = accepted_dtypes(call, position);
    if (accepted.contains(view->dtype())) continue;
    findings.push_back(call.about(position, dtype_finding(call, position, accepted)));
  }
}

Finding range_finding(const Argument& argument, Dtype value_type) {
  return make_error(Rule::scalar_range,
                    concat(argument, " does not fit the parameter's type, ", value_type, "."),
                    "give the parameter a type that holds it");
}

void check_scalar(const Call& call, std::size_t position, Findings& findings) {
  const Parameter& parameter = call.parameters[position];
  const Argument& argument = call.arguments[position];
  if (parameter.value_type && !fits(argument, *parameter.value_type)) {
    findings.push_back(call.about(position, range_finding(argument, *parameter.value_type)));
    return;
  }
  Argument received = argument;
  if (argument.kind == Argument::Kind::real && parameter.value_type == Dtype::float32) {
    received = static_cast<float>(argument.real());
  }
  // Given a choice of dtypes, it need only fit one.
  const DtypeSet becomes = accepted_dtypes(call, position);
  std::optional<Dtype> widest;
  for (const DtypeInfo& row : dtype_table) {
    if (!becomes.contains(row.dtype)) continue;
    if (fits(received, row.dtype)) return;
    if (!widest || row.size > info(*widest).size) widest = row.dtype;
  }
  if (!widest) return;
  findings.push_back(call.about(
      position,
      make_error(Rule::scalar_range,
                 concat(received, " becomes ", *widest, " in the kernel, and does not fit it."),
                 concat("pass a value ", range_text(*widest)))));
}

}  // namespace strideguard::detail
