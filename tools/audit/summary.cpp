#include <algorithm>
#include <map>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"
#include "text.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

constexpr std::size_t max_listed = 5;

/// "900 float32, 100 int64"
std::string census_text(const std::map<std::string, std::size_t>& counts) {
  std::vector<std::pair<std::string, std::size_t>> kinds(counts.begin(), counts.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second; });
  const std::size_t listed = std::min(kinds.size(), 2 * max_listed);
  std::string text;
  for (const auto& [name, count] : std::span(kinds).first(listed)) {
    text += concat(text.empty() ? "" : ", ", count, " ", detail::printable(name));
  }
  return listed < kinds.size() ? text + " and others" : text;
}

/// "in 7 tensors: a, b, c, d, e and 2 more", for the tensors that have a finding of some kind.
template <class Predicate>
std::string culprits_text(const FileReport& file, const Predicate& is_of_kind) {
  std::size_t count = 0;
  std::vector<std::string> first;
  for (const TensorReport& report : file.tensors) {
    if (std::ranges::none_of(report.findings, is_of_kind)) continue;
    if (++count <= max_listed) first.push_back(report.tensor.name);
  }
  if (count == 0) return "none";
  return concat("in ", counted(count, "tensor"), ": ", names_text(first, count));
}

bool is_error(const Finding& finding) { return finding.severity == Severity::error; }
bool is_about_values(const Finding& finding) { return finding.rule == Rule::values; }

}  // namespace

void write_summary(std::ostream& out, const FileReport& file) {
  std::map<std::string, std::size_t> dtypes;
  std::map<std::string, std::size_t> layouts;
  std::map<std::size_t, std::int64_t> storages;
  bool has_values = false;
  for (const TensorReport& report : file.tensors) {
    const DumpTensor& tensor = report.tensor;
    ++dtypes[type_text(tensor)];
    ++layouts[report.cause     ? concat(*report.cause)
              : tensor.strides ? "contiguous"
                               : concat(tensor.kind)];
    if (tensor.storage && report.storage_bytes) storages[*tensor.storage] = *report.storage_bytes;
    has_values |= report.statistics.has_value();
  }
  std::int64_t bytes = 0;
  for (const auto& [storage, size] : storages) bytes += std::min(size, INT64_MAX - bytes);

  std::vector<Row> rows{
      {"dtypes", census_text(dtypes)},
      {"layouts", census_text(layouts)},
      {"errors", culprits_text(file, is_error)},
      {"NaN or inf", has_values ? culprits_text(file, is_about_values) : "no values were read"}};
  if (!storages.empty()) {
    rows.insert(rows.begin(), {"size", concat(detail::bytes_text(bytes), " in ",
                                              counted(storages.size(), "storage"))});
  }
  write_columns(out, rows);
}

}  // namespace strideguard::audit
