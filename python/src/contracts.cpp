#include <nanobind/stl/filesystem.h>

#include <strideguard/contract_file.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "arguments.hpp"

namespace strideguard::python {
namespace {

using Names = std::vector<std::string>;

Names shape_names(const Parameter& parameter) {
  Names names;
  for (const Extent& extent : parameter.shape.value_or(std::vector<Extent>{})) {
    if (extent.is_ellipsis()) continue;
    for (const auto& step : detail::SizeExpression::parse(extent.text).steps) {
      if (!step.name.empty()) names.push_back(step.name);
    }
  }
  return names;
}

Names named_tensors(const Parameter& parameter) {
  Names names = parameter.of;
  names.insert(names.end(), parameter.may_alias.begin(), parameter.may_alias.end());
  names.insert(names.end(), parameter.same_shape.begin(), parameter.same_shape.end());
  return names;
}

/// A copy, with what is given changed.
Parameter replace(Parameter parameter, std::optional<std::string> name, std::optional<Role> role,
                  std::optional<bool> is_list, std::optional<bool> optional,
                  std::optional<bool> inferred, std::optional<int> axis,
                  std::optional<std::string_view> dtype, std::optional<std::string_view> value_type,
                  bool any_memory, bool any_layout) {
  if (name) parameter.name = std::move(*name);
  parameter.role = role.value_or(parameter.role);
  parameter.list = is_list.value_or(parameter.list);
  parameter.optional = optional.value_or(parameter.optional);
  parameter.inferred = inferred.value_or(parameter.inferred);
  parameter.axis = axis.value_or(parameter.axis);
  if (dtype) parameter.dtypes = dtype_named(*dtype);
  if (value_type) parameter.value_type = dtype_named(*value_type);
  if (any_memory) parameter.host_memory = parameter.peer_memory = true;
  if (any_layout) {
    parameter.layout = {Layout::Kind::strided};
    parameter.align = 1;
  }
  return parameter;
}

void construct_contract(Contract* self, const std::string& kernel,
                        std::vector<Parameter> parameters, std::size_t list_length) {
  for (Parameter& parameter : parameters) {
    if (parameter.is_derived() && !parameter.value_type) parameter.value_type = Dtype::int64;
  }
  const Contract listed(kernel, std::move(parameters));
  new (self) Contract(listed.has_lists() ? listed.with_lists_of(list_length) : listed);
}

nb::list check(const Contract& contract, const nb::list& values) {
  Arguments arguments;
  arguments.add_all(values);
  return to_python(validate(contract, arguments.arguments(), arguments.likely_device()));
}

std::optional<std::string_view> promoted(const nb::list& values) {
  Arguments arguments;
  arguments.add_all(values);
  const std::optional<Dtype> dtype = result_type(arguments.arguments());
  return dtype ? std::optional(to_string(*dtype)) : std::nullopt;
}

void bind_parameter(nb::module_& module) {
  using nb::arg;
  using Self = const Parameter&;
  nb::enum_<Role>(module, "Role")
      .value("IN", Role::in)
      .value("OUT", Role::out)
      .value("INOUT", Role::inout)
      .value("SCALAR", Role::scalar)
      .value("STRIDE", Role::stride)
      .value("SIZE", Role::size)
      .value("UNDECLARED", Role::undeclared);
  const auto same = nb::none();
  nb::class_<Parameter>(module, "Parameter")
      .def(nb::init())
      .def_ro("name", &Parameter::name)
      .def_ro("role", &Parameter::role)
      .def_ro("is_list", &Parameter::list)
      .def_ro("inferred", &Parameter::inferred)
      .def_ro("of", &Parameter::of)
      .def_ro("axis", &Parameter::axis)
      .def_ro("scale", &Parameter::scale)
      .def_prop_ro("is_tensor", &Parameter::is_tensor)
      .def_prop_ro("is_derived", &Parameter::is_derived)
      .def_prop_ro("has_dtypes", [](Self self) { return !self.dtypes.empty(); })
      .def_prop_ro("shape_names", shape_names)
      .def_prop_ro("named_tensors", named_tensors)
      .def("replace", replace, nb::kw_only(), arg("name") = same, arg("role") = same,
           arg("is_list") = same, arg("optional") = same, arg("inferred") = same,
           arg("axis") = same, arg("dtype") = same, arg("value_type") = same,
           arg("any_memory") = false, arg("any_layout") = false);
  module.def("parse_parameter", detail::parse_parameter);
}

}  // namespace

void bind_contracts(nb::module_& module) {
  bind_parameter(module);
  nb::class_<Contract>(module, "Contract")
      .def("__init__", construct_contract)
      .def_prop_ro("kernel", &Contract::kernel)
      .def("warnings", &Contract::warnings)
      .def_prop_ro(
          "parameters",
          [](const Contract& self) {
            return std::vector(self.parameters().begin(), self.parameters().end());
          },
          nb::rv_policy::move);
  module.def("parse_contract", parse_contract);
  module.def("read_contract", read_contract);
  module.def("check", check);
  module.def("result_type", promoted);
  module.def("printable", detail::printable);
  module.def("did_you_mean", [](std::string_view word, const std::vector<std::string_view>& known) {
    return detail::did_you_mean(word, known);
  });
}

}  // namespace strideguard::python
