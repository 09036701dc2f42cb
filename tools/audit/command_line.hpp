#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/detail/text.hpp>

// What the commands share.

namespace strideguard::audit {

enum ExitStatus : std::uint8_t { clean = 0, error_findings = 1, unusable = 2 };

/// The exit status, if there is nothing more to do.
inline std::optional<int> parse(CLI::App& app, std::span<char*> given) {
  // Last first, as CLI11 takes them. It would split a path such as "[a,b]" as if it were a list.
  std::vector<std::string> arguments;
  for (const std::string_view word : given) {
    const bool is_name =
        !arguments.empty() && (arguments.back() == "--name" || arguments.back() == "--explain");
    arguments.push_back(detail::concat(word.starts_with('[') && !is_name ? "./" : "", word));
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(std::move(arguments));
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    std::cerr << "stride-audit: " << detail::printable(error.what()) << "\nTry --help.\n";
    return unusable;
  }
  return std::nullopt;
}

inline ExitStatus once_written(ExitStatus status) {
  if (std::cout.flush()) return status;
  std::cerr << "stride-audit: cannot write the report\n";
  return unusable;
}

/// Each runs a command, and returns the exit status. `diff` and `dot` are given the arguments after
/// that word.
int audit_command(std::span<char*> arguments);
int diff_command(std::span<char*> arguments);
int dot_command(std::span<char*> arguments);

}  // namespace strideguard::audit
