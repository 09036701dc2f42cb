#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <string>

#include "readers.hpp"

namespace strideguard::detail {

/// What the archives inside one file may still come to. Once it is spent, they are all given up.
class Allowance {
 public:
  bool is_spent() const { return is_spent_; }

  void grant_bytes(std::uint64_t count) { bytes_ += count; }
  void spend_bytes(std::uint64_t count) {
    if (count > bytes_) give_up("it unpacks to more than ", bytes_text(limits::all_unpacked_bytes));
    bytes_ -= count;
  }
  void spend_members(std::uint64_t count) {
    if (count > members_) give_up("it has more than ", limits::members, " members");
    members_ -= count;
  }
  void spend_tensors(std::uint64_t count) {
    if (count > tensors_) give_up("its dumps have more than ", limits::tensors, " tensors in all");
    tensors_ -= count;
  }

  template <class... Words>
  [[noreturn]] void give_up(const Words&... words) {
    is_spent_ = true;
    fail(words..., "; unpack it first");
  }

 private:
  std::uint64_t bytes_ = limits::all_unpacked_bytes;
  std::uint64_t members_ = limits::members;
  std::uint64_t tensors_ = limits::tensors;
  bool is_spent_ = false;
};

/// Where a search for dumps has got to.
struct Place {
  std::string path{};
  std::string member{};
  bool is_named = true;  ///< It was asked for, and so must be a dump.
  int wrappings = 0;     ///< 0 for a file or folder of the file system.
  std::shared_ptr<Allowance> allowance = std::make_shared<Allowance>();

  Place inside(std::string_view name) const {
    if (wrappings > 0) return {path, joined(member, name, "/"), false, wrappings, allowance};
    return {.path = (std::filesystem::path(path) / name).string(), .is_named = false};
  }

  Place unwrapped() const {
    if (wrappings == limits::wrappings) {
      allowance->give_up("its archives are nested more than ", limits::wrappings, " deep");
    }
    return {path, member, is_named, wrappings + 1, allowance};
  }

  /// An empty file or a placeholder under such a name is a dump that went wrong.
  bool has_name_of_dump() const {
    return has_ending({".pt", ".pth", ".ckpt", ".bin", ".npy", ".npz", ".safetensors"});
  }

  /// Whether a file of this name is damaged if it cannot be read. Other programs use .bin and .ckpt
  /// for formats of their own, and macOS puts a file called ._x.pt beside x.pt.
  bool has_name_of_known_format() const {
    return !file_name().native().starts_with("._") &&
           has_ending({".pt", ".pth", ".npy", ".npz", ".safetensors", ".zip", ".7z", ".tar", ".tgz",
                       ".txz", ".tbz2"});
  }

 private:
  std::filesystem::path file_name() const {
    return std::filesystem::path(member.empty() ? path : member).filename();
  }

  /// The ending of a compressed stream is looked past.
  bool has_ending(std::initializer_list<std::string_view> endings) const {
    constexpr auto streams = std::to_array<std::string_view>({".gz", ".xz", ".zst", ".bz2"});
    std::filesystem::path name = file_name();
    if (std::ranges::count(streams, name.extension().string()) > 0) name = name.stem();
    return std::ranges::count(endings, name.extension().string()) > 0;
  }
};

}  // namespace strideguard::detail
