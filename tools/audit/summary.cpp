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

struct Culprits {
  void add(const std::string& name) {
    if (++count <= max_listed) first.push_back(name);
  }
  std::string text() const {
    return count == 0 ? "none"
                      : concat("in ", counted(count, "tensor"), ": ", names_text(first, count));
  }

  std::size_t count = 0;
  std::vector<std::string> first;
};

}  // namespace

void write_summary(std::ostream& out, const FileReport& file) {
  std::map<std::string, std::size_t> dtypes;
  std::map<std::string, std::size_t> layouts;
  std::map<std::size_t, std::int64_t> storages;
  Culprits errors;
  Culprits specials;
  bool has_values = false;
  for (const TensorReport& report : file.tensors) {
    const DumpTensor& tensor = report.tensor;
    ++dtypes[type_text(tensor)];
    ++layouts[report.cause     ? concat(*report.cause)
              : tensor.strides ? "contiguous"
                               : concat(tensor.kind)];
    if (tensor.storage && report.storage_bytes) storages[*tensor.storage] = *report.storage_bytes;
    has_values |= report.statistics.has_value();
    if (count_findings(report, Severity::error) > 0) {
      errors.add(tensor.name);
    }
    if (std::ranges::count(report.findings, Rule::values, &Finding::rule) > 0) {
      specials.add(tensor.name);
    }
  }
  std::int64_t bytes = 0;
  for (const auto& [storage, size] : storages) bytes += std::min(size, INT64_MAX - bytes);

  std::vector<Row> rows{{"dtypes", census_text(dtypes)},
                        {"layouts", census_text(layouts)},
                        {"errors", errors.text()},
                        {"NaN or inf", has_values ? specials.text() : "no values were read"}};
  if (!storages.empty()) {
    rows.insert(rows.begin(), {"size", concat(detail::bytes_text(bytes), " in ",
                                              counted(storages.size(), "storage"))});
  }
  write_columns(out, rows);
}

}  // namespace strideguard::audit
