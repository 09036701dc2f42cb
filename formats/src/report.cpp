#include <nlohmann/json.hpp>

#include <cmath>
#include <ostream>
#include <utility>

#include <strideguard/report.hpp>

#include "json.hpp"

namespace strideguard {
namespace {

using detail::json_text;
using Json = nlohmann::ordered_json;

template <class T>
Json json_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return to_string(value);
  } else if constexpr (std::is_same_v<T, Number>) {
    const double* real = std::get_if<double>(&value);
    if (real != nullptr && !std::isfinite(*real)) {
      return std::isnan(*real) ? "nan" : *real > 0 ? "inf" : "-inf";
    }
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

Json statistics_json(const std::optional<Statistics>& values) {
  return {{"nan", values ? Json(values->nan) : Json()},
          {"inf", values ? Json(values->inf) : Json()},
          {"min", values ? json_of(values->min) : Json()},
          {"max", values ? json_of(values->max) : Json()}};
}

Json element_json(const FlatRead::Element& element) {
  return {{"index", element.index}, {"should_read", element.should_read}, {"reads", element.reads}};
}

Json flat_read_json(const FlatRead& flat) {
  Json json{{"reads", flat.reads},    {"wrong", flat.wrong},
            {"exact", flat.is_exact}, {"out_of_bounds", flat.out_of_bounds},
            {"first_wrong", nullptr}, {"corner", Json::array()}};
  if (flat.first_wrong) {
    Json& first = json["first_wrong"] = element_json(*flat.first_wrong);
    first["right_value"] = json_of(flat.right_value);
    first["read_value"] = json_of(flat.read_value);
  }
  for (const FlatRead::Element& element : flat.corner)
    json["corner"].push_back(element_json(element));
  return json;
}

Json tensor_json(const TensorReport& report) {
  const DumpTensor& tensor = report.tensor;
  Json json{{"name", tensor.name},
            {"kind", json_of(tensor.kind)},
            {"dtype", json_of(tensor.dtype)},
            {"shape", tensor.shape},
            {"strides", json_of(tensor.strides)},
            {"offset", tensor.strides ? Json(tensor.offset) : Json()},
            {"storage", json_of(tensor.storage)},
            {"storage_bytes", json_of(report.storage_bytes)},
            {"used_bytes", json_of(report.used_bytes)},
            {"contiguous", json_of(report.contiguous)}};
  json.update(statistics_json(report.statistics));
  const auto add_if = [&](bool applies, const char* key, const auto& value) {
    if (applies) json[key] = json_of(value);
  };
  add_if(report.cause.has_value(), "cause", report.cause);
  add_if(report.sharers > 0, "sharers", report.sharers);
  add_if(report.sharers > 0, "shares_with", report.shares_with);
  add_if(!tensor.descr.empty(), "descr", tensor.descr);
  add_if(tensor.conj, "conj", true);
  add_if(tensor.neg, "neg", true);
  add_if(tensor.requires_grad, "requires_grad", true);
  add_if(tensor.parameter, "parameter", true);
  add_if(!tensor.module_name.empty(), "module_name", tensor.module_name);
  add_if(!tensor.sparse_layout.empty(), "layout", tensor.sparse_layout);
  if (const std::optional<Statistics>& other = report.other_statistics) {
    const bool is_quantized = tensor.kind == DumpTensor::Kind::quantized;
    add_if(is_quantized, "int_min", other->min);
    add_if(is_quantized, "int_max", other->max);
    add_if(!is_quantized, "as_bfloat16", statistics_json(other));
  }
  for (const TensorReport& part : report.parts) json["parts"].push_back(tensor_json(part));
  if (report.flat_read) json["flat_read"] = flat_read_json(*report.flat_read);
  add_if(!report.verdict.empty(), "verdict", report.verdict);
  if (const std::optional<FaultyAccess>& access = report.witness) {
    json["witness"] = {{"block", access->block},
                       {"thread", access->thread},
                       {"offset", access->offset},
                       {"bytes", access->bytes}};
  }
  Json& findings = json["findings"] = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(finding_json(finding));
  return json;
}

Json place_json(const FileReport& file) {
  Json json{{"path", file.path}};
  if (!file.member.empty()) json["member"] = file.member;
  return json;
}

/// All but its tensors.
Json file_json(const FileReport& file) {
  Json json = place_json(file);
  json["format"] = json_of(file.format);
  if (file.error) json["error"] = *file.error;
  if (!file.verdict.empty()) json["verdict"] = file.verdict;
  if (file.torchscript) json["torchscript"] = true;
  if (!file.shards.empty()) json["shards"] = file.shards;
  if (!file.locations.empty()) json["locations"] = file.locations;
  if (!file.metadata.empty()) json["metadata"] = file.metadata;
  if (!file.notes.empty()) json["notes"] = file.notes;
  if (file.fix) json["fix"] = {{"path", file.fix->path}, {"losses", file.fix->losses}};
  return json;
}

}  // namespace

// A line for each tensor: it can be searched with grep, and the whole is never held in memory.
void write_json(std::ostream& out, std::span<const FileReport> files, std::string_view verdict) {
  Json general = Json::array();
  Json skipped = Json::array();
  for (const FileReport& file : files) {
    if (file.skipped) skipped.emplace_back(place_json(file))["reason"] = json_of(file.error);
    for (const Finding& finding : file.findings) {
      Json& json = general.emplace_back(finding_json(finding));
      json["argument"] = finding.name;
      json.update(place_json(file));
    }
  }
  out << R"({"version":1,)";
  if (!verdict.empty()) out << R"("verdict":)" << json_text(verdict) << ',';
  out << R"("findings":)" << json_text(general) << R"(,"skipped":)" << json_text(skipped)
      << R"(,"files":[)";
  const char* separator = "\n ";
  for (const FileReport& file : files) {
    if (file.skipped) continue;
    std::string opening = json_text(file_json(file));
    opening.back() = ',';
    out << std::exchange(separator, ",\n ") << opening << R"("tensors":[)";
    for (const TensorReport& tensor : file.tensors) {
      out << (&tensor == file.tensors.data() ? "\n  " : ",\n  ") << json_text(tensor_json(tensor));
    }
    out << "]}";
  }
  out << "]}\n";
}

}  // namespace strideguard
