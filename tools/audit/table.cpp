#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"
#include "text.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

constexpr const char* none = "-";

std::string layout_text(const TensorReport& report, Style style) {
  const DumpTensor& tensor = report.tensor;
  if (!tensor.sparse_layout.empty()) return tensor.sparse_layout;
  if (!report.contiguous) return concat(tensor.kind);
  return report.cause ? style.red(concat(*report.cause)) : "contiguous";
}

/// Of its storage.
std::string use_text(const TensorReport& report) {
  if (report.tensor.kind == DumpTensor::Kind::meta) return "meta";
  if (!report.used_bytes || !report.storage_bytes) return none;
  if (report.used_bytes == report.storage_bytes) return "all";
  const double share =
      static_cast<double>(*report.used_bytes) / static_cast<double>(*report.storage_bytes);
  const int percent = std::min(static_cast<int>(100 * share), 99);
  return concat(percent == 0 && share > 0 ? "<1" : concat(percent), "% of ",
                detail::bytes_text(*report.storage_bytes));
}

Row row_of(const TensorReport& report, std::string name, Style style) {
  const DumpTensor& tensor = report.tensor;
  const bool is_guess = !tensor.dtype && report.other_statistics;
  const std::optional<Statistics>& values = is_guess ? report.other_statistics : report.statistics;
  const auto count = [&](std::int64_t Statistics::* member) -> std::string {
    if (!values) return none;
    return *values.*member > 0 ? style.yellow(concat(*values.*member)) : "0";
  };
  return {std::move(name),
          concat(detail::printable(type_text(tensor)), is_guess ? " (bfloat16?)" : ""),
          detail::shape_text(tensor.shape),
          tensor.strides ? detail::strides_text(*tensor.strides) : none,
          tensor.strides ? concat(tensor.offset) : none,
          tensor.storage ? concat(*tensor.storage) : none,
          use_text(report),
          layout_text(report, style),
          count(&Statistics::nan),
          count(&Statistics::inf),
          values && values->min ? number_text(*values->min) : none,
          values && values->max ? number_text(*values->max) : none};
}

}  // namespace

void write_table(std::ostream& out, std::span<const TensorReport* const> tensors, Style style) {
  std::vector<Row> rows{{"tensor", "dtype", "shape", "strides", "offset", "storage", "uses",
                         "layout", "nan", "inf", "min", "max"}};
  for (std::string& heading : rows.front()) heading = style.bold(heading);
  for (const TensorReport* report : tensors) {
    rows.push_back(row_of(*report, name_text(report->tensor.name), style));
    for (const TensorReport& part : report->parts) {
      rows.push_back(row_of(part, concat("  ", part.tensor.name), style));
    }
  }
  write_columns(out, rows);
}

}  // namespace strideguard::audit
