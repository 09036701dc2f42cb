#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "input/stream.hpp"

namespace strideguard::detail {

/// An open file. An `action` is for the message of a FormatError: "cannot <action>: <cause>".
class Descriptor {
 public:
  /// Takes what open() returned.
  Descriptor(int number, std::string_view action);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }
  void resize(std::size_t size) const;
  Bytes map(std::size_t size) const;
  void write_at(std::size_t position, std::string_view bytes, std::string_view action) const;

 private:
  int number_;
};

inline constexpr std::string_view writing_temporary =
    "write it to a temporary file, whose folder TMPDIR chooses";

/// It has no name, and so is gone once it is closed and unmapped.
Descriptor temporary_file();

/// Maps a file, and reads a pipe to its end. "-" is standard input.
Bytes open_file(const std::filesystem::path& path, const Vet& vet);

}  // namespace strideguard::detail
