#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "input/stream.hpp"

namespace strideguard::detail {

/// Files by name: an archive, or a folder with its subfolders. Calls throw FormatError.
class Container {
 public:
  struct Member {
    std::string name;  ///< A path, with slashes. That of a folder in an archive ends with one.
    std::uint64_t size = 0;
    bool has_checksum = false;
    std::string link{};  ///< If it is a link: the path that it leads to, from the container's top.
  };

  Container() = default;
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  virtual ~Container() = default;

  /// In an archive's own order, or by name.
  const std::vector<Member>& members() const { return members_; }
  std::optional<std::size_t> find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Mapped where it lies, or else unpacked. Its checksum is verified, if it has one.
  virtual Bytes read(std::size_t index, const Vet& vet) const = 0;
  /// At least its first `count` bytes, if it has as many.
  virtual Bytes read_start(std::size_t index, std::size_t /*count*/) const {
    return read(index, {});
  }

 protected:
  /// Of two members with one name, find() gives the later.
  void set_members(std::vector<Member> members) {
    members_ = std::move(members);
    for (std::size_t i = 0; i < members_.size(); ++i) by_name_[members_[i].name] = i;
  }

 private:
  std::vector<Member> members_;
  std::map<std::string_view, std::size_t> by_name_;
};

/// The path that a symbolic link with this name leads to.
inline std::string link_target(const std::filesystem::path& name, const std::filesystem::path& to) {
  return (name.parent_path() / to).lexically_normal();
}

std::shared_ptr<const Container> open_zip(const Bytes& contents);

/// A tar or a 7-Zip archive.
std::shared_ptr<const Container> open_tar_or_7z(const Bytes& contents);

/// The archives that were written one after another into a file, which is usually one.
std::vector<Bytes> split_zips(const Bytes& contents);

/// Hidden folders and links to folders are listed, and not entered.
std::shared_ptr<const Container> open_folder(const std::filesystem::path& path);

}  // namespace strideguard::detail
