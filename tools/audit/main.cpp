#include <CLI/CLI.hpp>

#include <algorithm>
#include <clocale>
#include <iostream>
#include <string>
#include <vector>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"

namespace {

namespace sg = strideguard;
using sg::detail::printable;

enum ExitStatus : std::uint8_t { clean = 0, error_findings = 1, unusable = 2 };

constexpr const char* description =
    "Lists the tensors in dump files, and finds those that a kernel which assumes contiguous "
    "memory\n"
    "would misread. Reads torch.save's zip form, .npy and layout files. Runs no code from them.";

constexpr const char* footer =
    "Exit status: 0 no errors, 1 error findings, 2 unreadable input or wrong usage.\n\n"
    "Examples:\n"
    "  stride-audit grads.pt\n"
    "  stride-audit --json *.npy | jq '.files[].tensors[] | select(.nan > 0) | .name'";

/// Last first, as CLI11 takes them. It would split a path such as "[a,b]" as if it were a list.
std::vector<std::string> arguments_for_cli11(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    arguments.push_back(sg::detail::concat(argv[i][0] == '[' ? "./" : "", argv[i]));
  }
  return arguments;
}

ExitStatus audit(const std::vector<std::string>& paths, bool as_json) {
  ExitStatus status = clean;
  std::vector<sg::FileReport> reports;
  const char* separator = "";
  for (const std::string& path : paths) {
    sg::FileReport report = sg::audit::audit_file(path);
    if (report.error) {
      std::cerr << "stride-audit: " << printable(path) << ": " << printable(*report.error) << '\n';
      status = unusable;
    } else if (sg::audit::count_findings(report, sg::Severity::error) > 0) {
      status = std::max(status, error_findings);
    }
    if (as_json) {
      reports.push_back(std::move(report));
    } else if (!report.error) {
      std::cout << std::exchange(separator, "\n") << sg::audit::to_text(report);
    }
  }
  if (as_json) sg::write_json(std::cout, reports);
  if (std::cout.flush()) return status;
  std::cerr << "stride-audit: cannot write the report\n";
  return unusable;
}

}  // namespace

int main(int argc, char** argv) try {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  std::vector<std::string> paths;
  bool as_json = false;

  CLI::App app(description, "stride-audit");
  app.add_option("FILE", paths, "Dumps to audit; the format is told from the content")->required();
  app.add_flag("--json", as_json, "Print one JSON object in place of the tables");
  app.set_version_flag("--version", "stride-audit " STRIDEGUARD_VERSION);
  app.footer(footer);
  try {
    app.parse(arguments_for_cli11(argc, argv));
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    std::cerr << "stride-audit: " << printable(error.what()) << "\nTry --help.\n";
    return unusable;
  }
  return audit(paths, as_json);
} catch (const std::exception& error) {
  std::cerr << "stride-audit: " << printable(error.what()) << '\n';
  return unusable;
}
