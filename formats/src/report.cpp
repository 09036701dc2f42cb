#include <nlohmann/json.hpp>

#include <ostream>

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

std::string text_of(const Json& json) {
  constexpr bool ascii_only = true;
  return json.dump(-1, ' ', ascii_only, Json::error_handler_t::replace);
}

}  // namespace

// A line for each tensor: it can be searched with grep, and the whole is never held in memory.
void write_json(std::ostream& out, std::span<const FileReport> files) {
  Json general = Json::array();
  for (const FileReport& file : files) {
    for (const Finding& finding : file.findings) {
      Json& json = general.emplace_back(finding_json(finding));
      json["argument"] = finding.name;
      json["path"] = file.path;
    }
  }
  out << R"({"version":1,"findings":)" << text_of(general) << R"(,"files":[)";
  for (const FileReport& file : files) {
    out << (&file == files.data() ? "\n" : ",\n") << R"( {"path":)" << text_of(file.path)
        << R"(,"format":)" << text_of(json_of(file.format));
    if (file.error) out << R"(,"error":)" << text_of(*file.error);
    out << R"(,"tensors":[)";
    for (const TensorReport& tensor : file.tensors) {
      out << (&tensor == file.tensors.data() ? "\n  " : ",\n  ") << text_of(tensor_json(tensor));
    }
    out << "]}";
  }
  out << "]}\n";
}

}  // namespace strideguard
