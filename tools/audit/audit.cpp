#include "audit.hpp"

#include <algorithm>
#include <filesystem>

#include <strideguard/detail/text.hpp>

namespace strideguard::audit {

using detail::concat;

void add_finding(TensorReport& report, Finding finding) {
  const DumpTensor& tensor = report.tensor;
  finding.name = tensor.name;
  // Such as "float32 [2048, 8], strides (1, 0)".
  finding.subject = concat(type_text(tensor), " ", detail::shape_text(tensor.shape));
  if (tensor.strides)
    finding.subject += concat(", strides ", detail::strides_text(*tensor.strides));
  const auto place = std::ranges::upper_bound(report.findings, finding.rule, {}, &Finding::rule);
  report.findings.insert(place, std::move(finding));
}

std::size_t count_findings(const TensorReport& tensor, Severity severity) {
  return std::ranges::count(tensor.findings, severity, &Finding::severity);
}

std::size_t count_findings(const FileReport& file, Severity severity) {
  std::size_t count = std::ranges::count(file.findings, severity, &Finding::severity);
  for (const TensorReport& tensor : file.tensors) {
    count += count_findings(tensor, severity);
  }
  return count;
}

std::string type_text(const DumpTensor& tensor) {
  return tensor.dtype ? concat(*tensor.dtype) : tensor.descr;
}

std::string full_path(const FileReport& file) {
  return concat(file.path, file.member.empty() ? "" : "/", file.member);
}

std::string argument_name(const FileReport& file, const DumpTensor& tensor) {
  if (!tensor.name.empty()) return tensor.name;
  std::filesystem::path path = full_path(file);
  for (const char* wrapping : {".gz", ".xz", ".zst", ".bz2", ".zip"}) {
    if (path.extension() == wrapping) path = path.stem();
  }
  return path.stem().string();
}

std::optional<std::size_t> end_of_existing_path(const std::string& argument) {
  for (std::size_t end = argument.size(); end > 0 && end != std::string::npos;
       end = argument.rfind(':', end - 1)) {
    std::error_code error;
    if (std::filesystem::exists(argument.substr(0, end), error)) return end;
  }
  return std::nullopt;
}

}  // namespace strideguard::audit
