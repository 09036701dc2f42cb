#include <algorithm>

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>
#include <strideguard/validate.hpp>

#include "rules.hpp"

namespace strideguard {
namespace detail {
namespace {

std::string integer_text(const Argument& argument) {
  return argument.beyond_int64 ? concat(static_cast<std::uint64_t>(argument.integer))
                               : concat(argument.integer);
}

}  // namespace

Finding range_finding(const Argument& argument, const Parameter& parameter) {
  return {.rule = Rule::scalar_range,
          .message = concat(integer_text(argument), " does not fit the parameter's type, ",
                            *parameter.integer_type, "."),
          .fix = "give the parameter a type that holds it"};
}

bool Call::in_place(std::size_t a, std::size_t b) const {
  return tensor(a) != nullptr && tensor(b) != nullptr && same_elements(*tensor(a), *tensor(b)) &&
         (parameters[a].is_written() || parameters[b].is_written());
}

std::string Call::name(std::size_t position) const {
  const std::string& declared = parameters[position].name;
  const View* view = arguments[position].view;
  if (view == nullptr || view->name().empty() || view->name() == declared) {
    return declared.empty() ? concat("argument ", position) : declared;
  }
  return declared.empty() ? view->name() : concat(declared, " (", view->name(), ")");
}

Finding Call::about(std::size_t position, Finding finding) const {
  const Argument& argument = arguments[position];
  finding.argument = position;
  finding.name = name(position);
  if (argument.kind == Argument::Kind::tensor) finding.subject = to_string(*argument.view);
  if (argument.kind == Argument::Kind::integer) finding.subject = integer_text(argument);
  return finding;
}

namespace {

[[gnu::noinline]] void check_unusual(const Call& call, std::size_t position, Device device,
                                     Findings& findings) {
  const Parameter& parameter = call.parameters[position];
  if (call.tensor(position) != nullptr) {
    check_tensor(call, position, device, findings);
  } else if (!parameter.is_tensor()) {
    findings.push_back(call.about(position, range_finding(call.arguments[position], parameter)));
  } else if (!parameter.optional) {
    findings.push_back(call.about(position, {.rule = Rule::null,
                                             .message = "the kernel needs a tensor here.",
                                             .fix = "pass one, or declare it optional()"}));
  }
}

[[gnu::noinline]] void put_in_order(Findings& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.argument, finding.rule);
  });
}

}  // namespace

// This runs on every launch, between two trips through the driver that leave the processor's caches
// cold. So it stays small, and whatever is rare is behind a call.
std::vector<Finding> validate(const Call& call, Device device) {
  Findings findings;
  bool any_shape = false;
  const Argument* argument = call.arguments.data();
  for (const Parameter& parameter : call.parameters) {
    const auto position = [&] {
      return static_cast<std::size_t>(argument - call.arguments.data());
    };
    if (parameter.is_tensor()) {
      any_shape |= parameter.shape.has_value();
      if (argument->view == nullptr || !is_plainly_valid(*argument->view, parameter, device))
          [[unlikely]] {
        check_unusual(call, position(), device, findings);
      }
    } else if (parameter.is_derived()) {
      const std::int64_t* value = plainly_derived(call, parameter);
      const bool left_out = argument->kind == Argument::Kind::absent;
      if (value == nullptr || !left_out || !fits(*value, parameter)) {
        check_derived(call, position(), findings);
      }
    } else if (!fits(*argument, parameter)) [[unlikely]] {
      check_unusual(call, position(), device, findings);
    }
    ++argument;
  }
  if (any_shape) check_shapes(call, findings);
  if (!findings.empty()) put_in_order(findings);
  return findings;
}

}  // namespace detail

std::vector<Finding> validate(const Contract& contract, std::span<const Argument> arguments,
                              Device device) {
  if (arguments.size() != contract.parameters().size()) {
    throw InvalidArgument(detail::concat(detail::printable(contract.kernel()), " takes ",
                                         contract.parameters().size(), " arguments, not ",
                                         arguments.size()));
  }
  return detail::validate({contract.parameters(), arguments}, device);
}

}  // namespace strideguard
