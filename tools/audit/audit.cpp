#include "audit.hpp"

#include <algorithm>
#include <array>

#include <strideguard/detail/text.hpp>
#include <strideguard/validate.hpp>

namespace strideguard::audit {
namespace {

using detail::concat;

std::optional<Finding> values_note(const std::optional<Statistics>& values) {
  if (!values || (values->nan == 0 && values->inf == 0)) return std::nullopt;
  return Finding{
      .rule = Rule::values,
      .severity = Severity::note,
      .message = concat("it has ", values->nan, " NaN and ", values->inf, " infinite values."),
      .fix = "if they are not meant, look at what produced the tensor"};
}

TensorReport audit_tensor(const Dump& dump, const DumpTensor& tensor,
                          const std::optional<Statistics>& values) {
  TensorReport report{.tensor = tensor, .statistics = values};
  if (tensor.storage) report.storage_bytes = dump.storages[*tensor.storage].bytes;
  if (!tensor.strides) return report;

  static const Contract flat_kernel("kernel", {in("tensor")});
  const View view = paper_view(dump, tensor);
  report.contiguous = view.is_contiguous();
  report.findings = validate(flat_kernel, std::array{Argument(view)}, view.device());
  if (std::optional<Finding> note = values_note(values)) report.findings.push_back(*note);
  for (Finding& finding : report.findings) {
    finding.name = tensor.name;
    finding.subject = concat(type_text(tensor), " ", detail::shape_text(tensor.shape), ", strides ",
                             detail::strides_text(*tensor.strides));
  }
  return report;
}

}  // namespace

FileReport audit_file(const std::string& path) try {
  const Dump dump = read_dump(path);
  const std::vector<std::optional<Statistics>> values = scan_values(dump);
  FileReport report{.path = path, .format = dump.format};
  for (std::size_t i = 0; i < dump.tensors.size(); ++i) {
    report.tensors.push_back(audit_tensor(dump, dump.tensors[i], values[i]));
  }
  return report;
} catch (const Error& error) {
  return {.path = path, .error = error.what()};
} catch (const std::bad_alloc&) {
  return {.path = path, .error = "there is not enough memory to read it"};
}

std::size_t count_findings(const FileReport& file, Severity severity) {
  std::size_t count = 0;
  for (const TensorReport& tensor : file.tensors) {
    count += std::ranges::count(tensor.findings, severity, &Finding::severity);
  }
  return count;
}

std::string type_text(const DumpTensor& tensor) {
  return tensor.dtype ? concat(*tensor.dtype) : tensor.descr;
}

}  // namespace strideguard::audit
