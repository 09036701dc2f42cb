#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cwchar>
#include <vector>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::printable;

constexpr auto headings =
    std::to_array<std::string_view>({"tensor", "dtype", "shape", "strides", "offset", "storage",
                                     "layout", "nan", "inf", "min", "max"});
using Row = std::array<std::string, headings.size()>;

constexpr std::string_view not_applicable = "-";

std::string number_text(const std::optional<Number>& number) {
  if (!number) return std::string(not_applicable);
  if (const double* real = std::get_if<double>(&*number)) {
    std::array<char, 32> digits{};
    return {digits.begin(),
            std::to_chars(digits.begin(), digits.end(), *real, std::chars_format::general, 4).ptr};
  }
  return std::visit([](auto integer) { return concat(integer); }, *number);
}

std::string layout_text(const TensorReport& report) {
  if (!report.contiguous) return concat(report.tensor.kind);
  return report.cause ? concat(*report.cause) : "contiguous";
}

Row row_of(const TensorReport& report) {
  const DumpTensor& tensor = report.tensor;
  const std::optional<Statistics>& values = report.statistics;
  const std::string none(not_applicable);
  return {tensor.name.empty() ? "(unnamed)" : printable(tensor.name),
          printable(type_text(tensor)),
          detail::shape_text(tensor.shape),
          tensor.strides ? detail::strides_text(*tensor.strides) : none,
          tensor.strides ? concat(tensor.offset) : none,
          tensor.storage ? concat(*tensor.storage) : none,
          layout_text(report),
          values ? concat(values->nan) : none,
          values ? concat(values->inf) : none,
          values ? number_text(values->min) : none,
          values ? number_text(values->max) : none};
}

/// Terminal cells, of which a Chinese character takes two. main() has chosen a UTF-8 locale.
std::size_t display_width(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  const std::size_t length = std::mbstowcs(wide.data(), text.c_str(), wide.size());
  const int width = length <= wide.size() ? wcswidth(wide.data(), length) : -1;
  return width < 0 ? text.size() : static_cast<std::size_t>(width);
}

std::string table(const std::vector<TensorReport>& tensors) {
  std::vector<Row> rows(1);
  std::ranges::copy(headings, rows.front().begin());
  for (const TensorReport& tensor : tensors) rows.push_back(row_of(tensor));

  // One very long cell pushes its own row out, and not every row.
  constexpr std::size_t widest_column = 80;
  std::array<std::size_t, headings.size()> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t width = display_width(row[i]);
      if (width <= widest_column) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += concat("  ", row[i]);
      if (i + 1 < row.size()) {
        text.append(widths[i] - std::min(widths[i], display_width(row[i])), ' ');
      }
    }
    text += '\n';
  }
  return text;
}

std::string counted(std::size_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

std::string to_text(const FileReport& file) {
  const std::size_t notes = count_findings(file, Severity::note);
  std::string text = concat(printable(file.path), ": ", counted(file.tensors.size(), "tensor"),
                            ", ", counted(count_findings(file, Severity::error), "error"),
                            notes > 0 ? concat(", ", counted(notes, "note")) : "", "\n");
  if (!file.tensors.empty()) text += concat("\n", table(file.tensors));
  for (const TensorReport& tensor : file.tensors) {
    if (!tensor.findings.empty()) text += concat("\n", render(tensor.findings), "\n");
  }
  if (!file.findings.empty()) text += concat("\n", render(file.findings), "\n");
  if (file.format == Dump::Format::npy) {
    text +=
        "\n  A .npy file keeps only C or Fortran order: any other view was made dense when it was "
        "saved.\n";
  }
  return text;
}

}  // namespace strideguard::audit
