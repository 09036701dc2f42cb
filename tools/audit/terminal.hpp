#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace strideguard::audit {

/// How standard output is seen.
struct Style {
  static Style of_standard_output();

  // Each gives the text as it is where there is no colour.
  std::string bold(std::string_view text) const { return paint("1", text); }
  std::string red(std::string_view text) const { return paint("31", text); }
  std::string green(std::string_view text) const { return paint("32", text); }
  std::string yellow(std::string_view text) const { return paint("33", text); }
  std::string paint(std::string_view code, std::string_view text) const;

  bool is_terminal = false;
  bool has_colour = false;
};

/// Terminal cells, of which a Chinese character takes two and a Style's colours none.
std::size_t display_width(std::string_view text);

/// Drawn on standard error, if that is a terminal, once a scan has taken a while.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(std::int64_t done_bytes, std::int64_t total_bytes);

 private:
  std::chrono::steady_clock::time_point next_drawing_;
  bool is_drawn_ = false;
};

}  // namespace strideguard::audit
