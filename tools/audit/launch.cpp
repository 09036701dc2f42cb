#include "launch.hpp"

#include <algorithm>
#include <charconv>

#include <strideguard/detail/text.hpp>
#include <strideguard/validate.hpp>

#include "candidates.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::excerpt;

template <class Number>
std::optional<Argument> number_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional<Argument>(number) : std::nullopt;
}

}  // namespace

std::optional<Argument> parse_number(std::string_view text) {
  if (text == "true" || text == "false") return Argument(text == "true");
  for (const auto parse : {number_as<std::int64_t>, number_as<std::uint64_t>, number_as<double>}) {
    if (const std::optional<Argument> number = parse(text)) return number;
  }
  return std::nullopt;
}

Scalars parse_scalars(std::span<const std::string> assignments, const Contract& contract) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : contract.parameters()) {
    if (!parameter.is_tensor() && !parameter.list) names.push_back(parameter.name);
  }
  Scalars scalars;
  for (const std::string_view assignment : assignments) {
    const auto wrong = [&](const auto&... words) {
      return InvalidArgument(concat("--scalar ", excerpt(assignment), ": ", words...));
    };
    const std::size_t equals = assignment.rfind('=');
    if (equals == std::string_view::npos) throw wrong("write NAME=VALUE");
    const std::string_view name = assignment.substr(0, equals);
    if (std::ranges::count(names, name) == 0) {
      throw wrong("the contract has no such scalar", detail::did_you_mean(name, names));
    }
    const std::optional<Argument> value = parse_number(assignment.substr(equals + 1));
    if (!value) throw wrong("the value must be a number, true or false");
    const Parameter& parameter = *std::ranges::find(contract.parameters(), name, &Parameter::name);
    if ((parameter.is_derived() || parameter.slot >= 0) && value->kind != Argument::Kind::integer) {
      throw wrong("a stride or size must be an integer");
    }
    scalars[std::string(name)] = *value;
  }
  return scalars;
}

std::vector<Finding> hold_to_contract(std::span<AuditedFile* const> files, const Contract& declared,
                                      const Scalars& scalars) {
  Candidates candidates(files);
  if (!declared.has_lists()) candidates.rename_by_position(declared);
  const Contract contract = declared.with_lists_of(candidates.list_length(declared));
  const std::span<const Parameter> parameters = contract.parameters();

  std::vector<const Candidates::Candidate*> given(parameters.size());
  const auto is_strided = [&](std::size_t i) {
    return given[i] != nullptr && given[i]->report->tensor.strides;
  };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].is_tensor()) given[i] = candidates.find(parameters[i].name);
  }
  AddressSpace space(given);
  std::vector<std::optional<View>> views(parameters.size());
  std::vector<Argument> arguments(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (is_strided(i)) {
      arguments[i] = views[i].emplace(space.place(*given[i]));
    } else if (given[i] != nullptr) {
      const DumpTensor& tensor = given[i]->report->tensor;
      add_finding(*given[i]->report,
                  {.rule = Rule::layout,
                   .message = concat("it is ", tensor.kind, ", and the kernel needs strides."),
                   .fix = "pass a dense tensor"});
    } else if (const auto value = scalars.find(parameters[i].name);
               value != scalars.end() && !parameters[i].is_tensor()) {
      arguments[i] = value->second;
    }
  }

  const std::vector<std::string_view> unused = candidates.unused(contract);
  std::vector<Finding> others;
  for (Finding& finding : validate(contract, arguments, Device::host())) {
    const std::size_t position = *finding.argument;
    if (is_strided(position)) {
      add_finding(*given[position]->report, std::move(finding));
    } else if (given[position] == nullptr) {
      if (finding.rule == Rule::null) {
        const std::string hint = detail::did_you_mean(finding.name, unused);
        finding.message =
            concat("there is no tensor ", excerpt(finding.name), hint.empty() ? "." : hint);
        finding.fix = "save it under that name, or mark it optional";
      }
      others.push_back(std::move(finding));
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].is_tensor() || !parameters[i].optional || given[i] != nullptr) continue;
    const std::string& name = parameters[i].name;
    const auto near = std::ranges::find_if(unused, [&](std::string_view other) {
      return 4 * detail::edit_distance(name, other) <= name.size();
    });
    if (near == unused.end()) continue;
    others.push_back(
        {.rule = Rule::null,
         .severity = Severity::note,
         .message = concat("it is absent, but there is a tensor with the similar name ",
                           excerpt(*near), ", which the contract does not use."),
         .fix = "if that is the tensor you meant, make the two names match",
         .name = name});
  }
  return others;
}

}  // namespace strideguard::audit
