#include "output.hpp"

#include <utility>

#include "text.hpp"

namespace strideguard::audit {

using detail::concat;
using detail::printable;

void Output::add(AuditedFile file) {
  FileReport& report = file.report;
  if (file.chosen.size() < report.tensors.size()) {
    std::vector<TensorReport> all = std::exchange(report.tensors, {});
    for (const std::size_t i : file.chosen) report.tensors.push_back(std::move(all[i]));
  }
  if (report.error && !report.skipped) {
    complain(concat(full_path(report), ": ", *report.error));
  } else if (count_findings(report, Severity::error) > 0) {
    status_ = std::max(status_, error_findings);
  }
  if (as_json_) {
    reports_.push_back(std::move(report));
  } else {
    print(report);
  }
}

void Output::print(const FileReport& report) {
  constexpr std::size_t max_skips_named = 20;
  if (!report.error) {
    write_report(std::cout << std::exchange(separator_, "\n"), report, style_);
  } else if (report.skipped && ++skipped_ <= max_skips_named) {
    skips_.push_back(printable(concat("Skipped ", full_path(report), ": ", *report.error)));
  }
}

void Output::complain(std::string_view message) {
  std::cerr << "stride-audit: " << printable(message) << '\n';
  status_ = unusable;
}

ExitStatus Output::finish(std::string_view verdict) {
  if (as_json_) write_json(std::cout, reports_, verdict);
  if (skipped_ > skips_.size()) {
    skips_.push_back(concat("Skipped ", skipped_ - skips_.size(), " more, which --json lists."));
  }
  for (const std::string& line : skips_) std::cout << std::exchange(separator_, "") << line << '\n';
  return once_written(status_);
}

}  // namespace strideguard::audit
