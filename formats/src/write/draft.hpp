#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "input/file.hpp"

namespace strideguard::detail {

/// A hidden file that takes the target's place once it is whole, and is removed otherwise.
class Draft {
 public:
  /// Throws FormatError, also if the disk lacks room for `bytes`.
  Draft(const std::filesystem::path& target, std::uint64_t bytes);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  void write_at(std::size_t position, std::string_view bytes) const;
  void publish() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path name_;  ///< Beside the target.
  std::optional<Descriptor> file_;
};

}  // namespace strideguard::detail
