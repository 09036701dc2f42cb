#include "terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cwchar>
#include <iostream>

#include <strideguard/detail/text.hpp>

namespace strideguard::audit {
namespace {

using detail::concat;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view clear_line = "\r\x1b[K";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool takes_escapes(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

}  // namespace

Style Style::of_standard_output() {
  return {.is_terminal = isatty(STDOUT_FILENO) != 0,
          .has_colour = takes_escapes(STDOUT_FILENO) && variable("NO_COLOR").empty()};
}

std::string Style::paint(std::string_view code, std::string_view text) const {
  return has_colour ? concat("\x1b[", code, "m", text, "\x1b[0m") : std::string(text);
}

// main() has chosen a UTF-8 locale.
std::size_t display_width(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  if (std::ranges::all_of(text, is_plain)) return text.size();
  std::string bare(text);
  for (std::size_t at = 0; (at = bare.find('\x1b', at)) != std::string::npos;) {
    bare.erase(at, std::min(bare.find('m', at), bare.size()) + 1 - at);
  }
  std::wstring wide(bare.size(), L'\0');
  const std::size_t length = std::mbstowcs(wide.data(), bare.c_str(), wide.size());
  const int width = length <= wide.size() ? wcswidth(wide.data(), length) : -1;
  return width < 0 ? bare.size() : static_cast<std::size_t>(width);
}

ProgressBar::ProgressBar() {
  static const bool is_wanted = takes_escapes(STDERR_FILENO);
  next_drawing_ = is_wanted ? Clock::now() + 500ms : Clock::time_point::max();
}

ProgressBar::~ProgressBar() {
  if (is_drawn_) std::cerr << clear_line;
}

void ProgressBar::update(std::int64_t done_bytes, std::int64_t total_bytes) {
  if (Clock::now() < next_drawing_) return;
  next_drawing_ = Clock::now() + 100ms;
  constexpr int cells = 30;
  const double share =
      std::min(1.0, static_cast<double>(done_bytes) / static_cast<double>(total_bytes));
  const auto full = static_cast<std::size_t>(share * cells);
  std::cerr << concat(clear_line, "scanning [", std::string(full, '#'),
                      std::string(cells - full, ' '), "] ", static_cast<int>(share * 100), "% of ",
                      detail::bytes_text(total_bytes));
  is_drawn_ = true;
}

}  // namespace strideguard::audit
