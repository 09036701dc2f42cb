#include <cmath>

#include "command_line.hpp"
#include "diff.hpp"

namespace strideguard::audit {
namespace {

constexpr const char* diff_description =
    "Compares the tensors of two dumps by name, in the order in which A has them. It names the\n"
    "first that differs, and the one at which the difference jumps.";

constexpr const char* diff_footer =
    "Exit status: 0 every tensor has the same values, whatever its layout; 1 some do not, or only\n"
    "one side has them; 2 unreadable input or wrong usage.\n\n"
    "Examples:\n"
    "  stride-audit diff good.pt bad.pt\n"
    "  stride-audit diff reference.npz run.safetensors --tolerance 1e-5";

}  // namespace

int diff_command(std::span<char*> arguments) {
  std::string a;
  std::string b;
  double tolerance = 0;
  bool as_json = false;
  CLI::App app(diff_description, "stride-audit diff");
  app.add_option("A", a, "The dump, archive or folder that is taken to be right")->required();
  app.add_option("B", b, "The other, in any format")->required();
  app.add_option("--tolerance", tolerance,
                 "A tensor may differ by this share of A's values, in root mean square")
      ->type_name("R");
  app.add_flag("--json", as_json, "Print one JSON object in place of the table");
  app.footer(diff_footer);
  if (const std::optional<int> status = parse(app, arguments)) return *status;
  if (!std::isfinite(tolerance) || tolerance < 0) {
    throw InvalidArgument("--tolerance takes a finite number that is not negative");
  }
  if (a == "-" && b == "-") throw InvalidArgument("only one of A and B can be standard input");

  const DiffReport report = compare_dumps(a, b, tolerance);
  as_json ? write_json(std::cout, report) : write_text(std::cout, report);
  return once_written(std::ranges::any_of(report.tensors, &TensorDiff::fails) ? error_findings
                                                                              : clean);
}

}  // namespace strideguard::audit
