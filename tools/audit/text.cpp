#include "text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>
#include <set>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::printable;
using Tensors = std::span<const TensorReport* const>;

/// With more tensors than this, the summary and the findings come before the table.
constexpr std::size_t screenful = 50;
/// With more than this, a terminal is shown only a screenful of those with findings.
constexpr std::size_t too_many_to_scroll = 1000;

void write_headline(std::ostream& out, const FileReport& file, Style style) {
  const std::size_t errors = count_findings(file, Severity::error);
  const std::size_t notes = count_findings(file, Severity::note);
  out << style.bold(printable(full_path(file))) << ": " << counted(file.tensors.size(), "tensor")
      << (file.shards.empty() ? "" : concat(" in ", counted(file.shards.size(), "shard"))) << ", "
      << (errors > 0 ? style.red(counted(errors, "error")) : style.green("0 errors"))
      << (notes > 0 ? concat(", ", style.yellow(counted(notes, "note"))) : "") << '\n';
}

void write_sharing(std::ostream& out, Tensors tensors) {
  std::set<std::optional<std::size_t>> seen;
  for (const TensorReport* report : tensors) {
    if (report->sharers == 0 || !seen.insert(report->tensor.storage).second) continue;
    std::vector<std::string> names{report->tensor.name};
    names.insert(names.end(), report->shares_with.begin(), report->shares_with.end());
    out << (seen.size() == 1 ? "\n" : "") << "  Storage " << report->tensor.storage.value_or(0)
        << " is shared by " << names_text(names, report->sharers + 1) << ".\n";
  }
}

void write_findings(std::ostream& out, const FileReport& file, Tensors tensors, Style style) {
  for (const TensorReport* tensor : tensors) {
    if (!tensor->findings.empty()) {
      const std::string text = render(tensor->findings);
      const std::size_t heading = text.find('\n');
      out << '\n' << style.bold(text.substr(0, heading)) << text.substr(heading) << '\n';
    }
    if (tensor->flat_read) write_flat_read(out, *tensor, style);
  }
  if (!file.findings.empty()) out << '\n' << render(file.findings) << '\n';
}

void write_verdicts(std::ostream& out, const FileReport& file, Style style) {
  std::vector<std::string> each;
  for (const TensorReport& tensor : file.tensors) {
    if (!tensor.verdict.empty())
      each.push_back(concat(printable(argument_name(file, tensor.tensor)), " is ", tensor.verdict));
  }
  if (!each.empty())
    out << '\n' << detail::wrapped("  ", concat(detail::list_text(each, " and "), ".")) << '\n';
  if (!file.verdict.empty())
    out << (each.empty() ? "\n" : "") << "  Verdict: " << style.bold(file.verdict) << '\n';
}

/// Errors come first.
void keep_the_worst(std::vector<const TensorReport*>& tensors) {
  std::erase_if(tensors, [](const TensorReport* tensor) { return tensor->findings.empty(); });
  std::ranges::stable_partition(tensors, [](const TensorReport* tensor) {
    return count_findings(*tensor, Severity::error) > 0;
  });
  tensors.resize(std::min(tensors.size(), screenful));
}

}  // namespace

void write_report(std::ostream& out, const FileReport& file, Style style) {
  std::vector<const TensorReport*> shown;
  shown.reserve(file.tensors.size());
  for (const TensorReport& tensor : file.tensors) shown.push_back(&tensor);
  const bool is_long = shown.size() > screenful;
  if (style.is_terminal && shown.size() > too_many_to_scroll) keep_the_worst(shown);

  write_headline(out, file, style);
  if (is_long) {
    write_summary(out << '\n', file);
    write_findings(out, file, shown, style);
  }
  if (!shown.empty()) write_table(out << '\n', shown, style);
  write_sharing(out, shown);
  if (!is_long) write_findings(out, file, shown, style);
  if (shown.size() < file.tensors.size()) {
    out << "\n  Not listed: " << counted(file.tensors.size() - shown.size(), "tensor")
        << ". Choose some with --name, or pipe the report to see all.\n";
  }
  write_verdicts(out, file, style);
  for (const std::string& note : file.notes) out << '\n' << detail::wrapped("  ", note) << '\n';
  if (!file.fix) return;
  out << "\n  Wrote " << printable(file.fix->path)
      << (file.fix->losses.empty() ? ".\n" : ". What it could not carry over:\n");
  for (const std::string& loss : file.fix->losses) {
    out << detail::wrapped("    ", printable(loss)) << '\n';
  }
}

void write_columns(std::ostream& out, std::span<const Row> rows, std::string_view indent) {
  // One very long cell pushes its own row out, and not every row.
  constexpr std::size_t widest_column = 80;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t width = display_width(row[i]);
      if (width <= widest_column) widths[i] = std::max(widths[i], width);
    }
  }
  for (const Row& row : rows) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      line.append("  ").append(row[i]);
      line.append(widths[i] - std::min(widths[i], display_width(row[i])), ' ');
    }
    out << std::string_view(line).substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string name_text(std::string_view name) {
  return name.empty() ? "(unnamed)" : printable(name);
}

std::string names_text(std::span<const std::string> first, std::size_t count) {
  std::vector<std::string> items;
  for (const std::string& name : first) items.push_back(name_text(name));
  if (count > first.size()) items.push_back(concat(count - first.size(), " more"));
  return detail::list_text(items, " and ");
}

std::string number_text(const Number& number) {
  if (const double* real = std::get_if<double>(&number)) {
    std::array<char, 32> digits{};
    return {digits.begin(),
            std::to_chars(digits.begin(), digits.end(), *real, std::chars_format::general, 4).ptr};
  }
  return std::visit([](auto integer) { return concat(integer); }, number);
}

std::string counted(std::size_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace strideguard::audit
