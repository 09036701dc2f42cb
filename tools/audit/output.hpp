#pragma once

#include <vector>

#include "audit.hpp"
#include "command_line.hpp"
#include "terminal.hpp"

namespace strideguard::audit {

/// Prints each file's report as it comes, or all at the end as JSON, and keeps the exit status.
class Output {
 public:
  explicit Output(bool as_json) : as_json_(as_json) {}

  /// Of its tensors, only the chosen are printed or count.
  void add(AuditedFile file);
  void complain(std::string_view message);
  /// `verdict` is the worst of a kernel's, if there is one.
  ExitStatus finish(std::string_view verdict);

 private:
  void print(const FileReport& report);

  bool as_json_;
  Style style_ = Style::of_standard_output();
  ExitStatus status_ = clean;
  std::vector<FileReport> reports_;
  std::vector<std::string> skips_;
  std::size_t skipped_ = 0;
  const char* separator_ = "";
};

}  // namespace strideguard::audit
