#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include <strideguard/dump.hpp>

#include "pickle.hpp"

namespace strideguard::detail {

/// Reads the calls that would rebuild a tensor or an array, and adds their storages to a dump.
class TensorReader {
 public:
  /// Finds the storage with a key, which must have that many bytes.
  using StorageSource = std::function<DumpStorage(std::string_view key, std::int64_t bytes)>;

  /// `owner` keeps the pickle's bytes alive.
  TensorReader(Dump& dump, StorageSource source, std::shared_ptr<const void> owner)
      : dump_(dump), source_(std::move(source)), owner_(std::move(owner)) {}

  /// False only for a node that is certainly no tensor. It reads nothing, and never fails.
  static bool may_be_tensor(const PickleNode& node);

  /// The tensor that a node stands for, if any, without a name.
  std::optional<DumpTensor> read(const PickleNode& node) { return read(node, 0); }

 private:
  std::optional<DumpTensor> read(const PickleNode& node, int depth);
  std::optional<DumpTensor> rebuild(const PickleNode& function, const PickleNode& arguments,
                                    int depth);
  DumpTensor part(const PickleNode& node, int depth);
  DumpTensor strided(const PickleNode& arguments, std::optional<std::size_t> dtype_at,
                     std::optional<std::size_t> flags_at);
  DumpTensor sparse(const PickleNode& parts, int depth);

  Dump& dump_;
  StorageSource source_;
  std::shared_ptr<const void> owner_;
  std::map<std::string_view, std::size_t> storages_;
  std::map<const PickleNode*, DumpTensor> known_;  ///< So that an array seen twice has one storage.
};

}  // namespace strideguard::detail
