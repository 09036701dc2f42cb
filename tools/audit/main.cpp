#include <unistd.h>

#include <clocale>
#include <csignal>
#include <iostream>

#include "command_line.hpp"

namespace {

namespace audit = strideguard::audit;

/// A mapped file was cut short, as a training run does when it saves over a checkpoint.
extern "C" void on_bus_error(int) {
  constexpr char message[] =  // NOLINT(modernize-avoid-c-arrays): a handler may call no member.
      "stride-audit: a file was truncated, or its disk failed, while it was being read\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);
  _exit(audit::unusable);
}

}  // namespace

int main(int argc, char** argv) try {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  std::signal(SIGBUS, on_bus_error);
  std::signal(SIGXFSZ, SIG_IGN);  // So that a write fails, and its draft is removed.
  const std::span<char*> arguments(argv + 1, argv + argc);
  const std::string_view command = arguments.empty() ? "" : arguments.front();
  if (command == "diff") return audit::diff_command(arguments.subspan(1));
  if (command == "dot") return audit::dot_command(arguments.subspan(1));
  return audit::audit_command(arguments);
} catch (const std::bad_alloc&) {
  std::cerr << "stride-audit: out of memory\n";
  return audit::unusable;
} catch (const std::exception& error) {
  std::cerr << "stride-audit: " << strideguard::detail::printable(error.what()) << '\n';
  return audit::unusable;
}
