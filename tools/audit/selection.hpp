#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit.hpp"

namespace strideguard::audit {

/// The tensors that --name and --explain ask for, across all files. With neither, that is all.
class Selection {
 public:
  Selection(const std::vector<std::string>& names, const std::optional<std::string>& explained);

  /// Fills in `chosen`, and returns those of them that are to be explained.
  std::vector<std::size_t> choose(AuditedFile& file);

  /// A message for each pattern that has matched nothing.
  std::vector<std::string> complaints() const;

 private:
  struct Pattern {
    std::string_view option;
    std::string text;
    bool has_matched = false;
    std::vector<std::string> near{};  ///< Names to suggest.
  };

  static std::vector<std::size_t> find(Pattern& pattern, const AuditedFile& file);

  std::vector<Pattern> patterns_;
};

}  // namespace strideguard::audit
