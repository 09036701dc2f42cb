#include <nlohmann/json.hpp>

#include <utility>

#include <strideguard/contract_file.hpp>
#include <strideguard/detail/text.hpp>

#include "json.hpp"

namespace strideguard {
namespace {

using Json = nlohmann::ordered_json;

Json one_or_list(const std::vector<std::string>& names) {
  return names.size() == 1 ? Json(names[0]) : Json(names);
}

Json dtype_json(const Parameter& parameter) {
  if (!parameter.promote.empty()) return {{"promote", parameter.promote}};
  if (!parameter.dtype_variable.empty()) return parameter.dtype_variable;
  std::vector<std::string> names;
  for (const DtypeInfo& row : dtype_table) {
    if (parameter.dtypes.contains(row.dtype)) names.emplace_back(row.name);
  }
  return names.empty() ? Json() : one_or_list(names);
}

Json parameter_json(const Parameter& parameter) {
  const auto role = static_cast<std::size_t>(parameter.role);
  Json json{{"name", parameter.name}, {"role", detail::role_names[role]}};
  const auto add_if = [&](bool is_wanted, const char* key, const Json& value) {
    if (is_wanted) json[key] = value;
  };
  const Json dtype = dtype_json(parameter);
  add_if(!dtype.is_null(), "dtype", dtype);
  if (parameter.shape) {
    Json& shape = json["shape"] = Json::array();
    for (const Extent& extent : *parameter.shape) shape.push_back(extent.text);
  }
  add_if(!parameter.same_shape.empty(), "same_shape", one_or_list(parameter.same_shape));
  add_if(parameter.is_tensor(), "layout", to_string(parameter.layout.kind));
  add_if(parameter.layout.uses_axis(), "axis", parameter.layout.axis);
  add_if(parameter.is_derived(), "of", one_or_list(parameter.of));
  add_if(parameter.is_count, "count", true);
  add_if(parameter.is_derived() && parameter.axis != Parameter::every_axis, "axis", parameter.axis);
  add_if(parameter.scale != 1, "scale", parameter.scale);
  add_if(parameter.align != 1, "align", parameter.align);
  add_if(parameter.layout.pitch_align != 1, "pitch_align", parameter.layout.pitch_align);
  add_if(parameter.index_bits != 64, "index_bits", parameter.index_bits);
  add_if(!parameter.may_alias.empty(), "may_alias", parameter.may_alias);
  if (parameter.peer_memory) json["memory"].push_back("peer");
  if (parameter.host_memory) json["memory"].push_back("host");
  if (parameter.policy) json["policy"] = to_string(*parameter.policy);
  add_if(parameter.list, "list", true);
  add_if(parameter.broadcast, "broadcast", true);
  add_if(parameter.optional, "optional", true);
  add_if(parameter.overwrites, "overwrites", true);
  add_if(parameter.shared, "shared", true);
  add_if(parameter.convert, "convert", true);
  return json;
}

}  // namespace

std::string detail::contract_text(const Contract& contract) {
  std::string text =
      concat(R"({"version": 1, "kernel": )", json_text(contract.kernel()), R"(, "args": [)");
  std::string_view before_parameter = "\n  {";
  for (const Parameter& parameter : contract.parameters()) {
    std::string_view before_key = std::exchange(before_parameter, ",\n  {");
    const auto json = parameter_json(parameter);
    for (const auto& [key, value] : json.items())
      text += concat(std::exchange(before_key, ", "), json_text(key), ": ", json_text(value));
    text += '}';
  }
  return text + "\n]}\n";
}

}  // namespace strideguard
