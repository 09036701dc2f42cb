#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/kernel.hpp>

#include "messages.hpp"

namespace strideguard::detail {
namespace {

/// Pointers to integers and to vectors often carry the bits of other types, but a `float*` is read
/// as floats.
bool is_read_as_floats(const Parameter& typed) {
  const std::optional<Dtype> only = typed.dtypes.only();
  return only && info(*only).kind == DtypeKind::floating && typed.align == info(*only).size;
}

InvalidArgument contradiction(const std::string& kernel, const Parameter& parameter,
                              std::string_view what) {
  return InvalidArgument(
      printable(concat("contract of ", kernel, ", parameter ", parameter.name, ": ", what)));
}

void complete_tensor(const std::string& kernel, Parameter& parameter, const Parameter& typed) {
  if (parameter.is_written() && typed.role == Role::in) {
    throw contradiction(kernel, parameter,
                        "it is declared as written, and the kernel takes a pointer to const");
  }
  if (parameter.dtypes.empty()) parameter.dtypes = typed.dtypes;
  if (is_read_as_floats(typed)) {
    if ((parameter.dtypes & typed.dtypes).empty()) {
      throw contradiction(kernel, parameter,
                          concat("it is declared as ", parameter.dtypes,
                                 ", and the kernel takes a pointer to ", typed.dtypes));
    }
    parameter.dtypes = typed.dtypes;  // One contract may serve each instance of a template.
  }
  // A malformed alignment is left for Contract to report.
  if (parameter.align > 0 && typed.align % parameter.align == 0) parameter.align = typed.align;
}

}  // namespace

Contract make_contract(const std::string& kernel, std::vector<Parameter> declared,
                       std::span<const Parameter> signature) {
  const std::size_t count = declared.size();
  declared.insert(declared.end(), signature.begin() + static_cast<std::ptrdiff_t>(count),
                  signature.end());
  for (std::size_t position = 0; position < declared.size(); ++position) {
    Parameter& parameter = declared[position];
    const Parameter& typed = signature[position];
    // A span of anything else is one opaque value.
    parameter.list = typed.list && (parameter.is_tensor() || parameter.is_derived());
    parameter.value_type = typed.value_type;
    if (parameter.list && parameter.name.empty() && parameter.is_tensor()) {
      parameter.name = concat("argument ", position);
    }
    if (position < count && parameter.is_tensor()) complete_tensor(kernel, parameter, typed);
  }
  Contract contract(kernel, std::move(declared));
  for (const std::string& warning : contract.warnings())
    log_once({nullptr, warning, "contract", {}, Rule::shape, {}}, [&] { return warning; });
  return contract;
}

Contract make_contract(const Contract& declared, std::span<const Parameter> signature) {
  const std::span<const Parameter> parameters = declared.parameters();
  if (parameters.size() != signature.size()) {
    throw InvalidArgument(
        printable(concat("contract of ", declared.kernel(), ": it has ", parameters.size(),
                         " parameters, and the kernel ", signature.size())));
  }
  for (std::size_t position = 0; position < signature.size(); ++position) {
    const Parameter& parameter = parameters[position];
    const Parameter& typed = signature[position];
    const auto require = [&](bool agreed, std::string_view what) {
      if (!agreed) throw contradiction(declared.kernel(), parameter, what);
    };
    require(parameter.is_tensor() == typed.is_tensor(),
            "it is a tensor in only one of the contract and the kernel's signature");
    require(parameter.list == (typed.list && typed.is_tensor()),
            "a list must be a span of pointers; declare a list of strides or sizes in C++");
    require(!parameter.is_derived() ||
                (!typed.list && typed.value_type && info(*typed.value_type).is_integral()),
            "a stride or size must be an integer");
  }
  return make_contract(declared.kernel(), {parameters.begin(), parameters.end()}, signature);
}

void require_lists_packed(const Contract& contract, const Function& function) {
  if (!contract.has_lists() || function.backend != &cuda_backend()) return;
  throw contradiction(contract.kernel(),
                      *std::ranges::find(contract.parameters(), true, &Parameter::list),
                      "a GPU cannot read a list's span; copy it into a table with sg::packed()");
}

void require_fillable(const Call& call) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (parameter.is_tensor() || parameter.is_derived()) continue;
    if (call.arguments[position].kind != Argument::Kind::absent) continue;
    throw InvalidArgument(
        printable(concat(call.name(position), " is no stride or size, and cannot be filled in")));
  }
}

}  // namespace strideguard::detail
