#include <nlohmann/json.hpp>

#include <strideguard/report.hpp>

namespace strideguard {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json json_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return to_string(value);
  } else if constexpr (std::is_same_v<T, Dims>) {
    return std::vector<std::int64_t>(value.begin(), value.end());
  } else if constexpr (std::is_same_v<T, Number>) {
    return std::visit([](auto number) { return Json(number); }, value);
  } else {
    return value;
  }
}

template <class T>
Json json_of(const std::optional<T>& value) {
  return value ? json_of(*value) : Json();
}

Json finding_json(const Finding& finding) {
  Json json{{"rule", json_of(finding.rule)},
            {"severity", json_of(finding.severity)},
            {"message", finding.message},
            {"fix", finding.fix}};
  if (finding.cause) json["cause"] = json_of(finding.cause);
  return json;
}

Json tensor_json(const TensorReport& report) {
  const DumpTensor& tensor = report.tensor;
  const std::optional<Statistics>& values = report.statistics;
  Json json{{"name", tensor.name},
            {"kind", json_of(tensor.kind)},
            {"dtype", json_of(tensor.dtype)},
            {"shape", json_of(tensor.shape)},
            {"strides", json_of(tensor.strides)},
            {"offset", tensor.strides ? Json(tensor.offset) : Json()},
            {"storage", json_of(tensor.storage)},
            {"storage_bytes", json_of(report.storage_bytes)},
            {"contiguous", json_of(report.contiguous)},
            {"nan", values ? Json(values->nan) : Json()},
            {"inf", values ? Json(values->inf) : Json()},
            {"min", values ? json_of(values->min) : Json()},
            {"max", values ? json_of(values->max) : Json()}};
  if (!tensor.descr.empty()) json["descr"] = tensor.descr;
  if (tensor.conj) json["conj"] = true;
  if (tensor.neg) json["neg"] = true;
  Json& findings = json["findings"] = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(finding_json(finding));
  return json;
}

}  // namespace

std::string to_json(std::span<const FileReport> files) {
  Json root{{"version", 1}, {"files", Json::array()}, {"findings", Json::array()}};
  for (const FileReport& file : files) {
    Json json{{"path", file.path}, {"format", json_of(file.format)}, {"tensors", Json::array()}};
    for (const TensorReport& tensor : file.tensors) json["tensors"].push_back(tensor_json(tensor));
    if (file.error) json["error"] = *file.error;
    root["files"].push_back(std::move(json));
  }
  constexpr bool ascii_only = true;
  return root.dump(2, ' ', ascii_only, Json::error_handler_t::replace);
}

}  // namespace strideguard
