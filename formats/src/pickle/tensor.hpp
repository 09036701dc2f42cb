#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include <strideguard/dump.hpp>

#include "pickle/pickle.hpp"

namespace strideguard::detail {

/// Finds the storage with a key, which must have that many bytes. Empty for a plain pickle.
using StorageSource = std::function<DumpStorage(std::string_view key, std::int64_t bytes)>;

/// A persistent id: ("storage", class, key, location, count), and in the legacy form a slice.
struct StorageId {
  /// Throws FormatError.
  explicit StorageId(const PickleNode& persistent);

  Dtype dtype;  ///< uint8 for an untyped storage.
  std::string_view key;
  std::string_view location;
  std::int64_t bytes;
  const PickleNode* slice;  ///< Null, or (key, offset, count).
};

/// Throws FormatError if that is no possible size.
std::int64_t storage_bytes(std::int64_t count, std::int64_t element_size);

/// Reads the calls that would rebuild a tensor or an array, and adds their storages to a dump.
class TensorReader {
 public:
  /// `owner` keeps the pickle's bytes alive.
  TensorReader(Dump& dump, const StorageSource& source, std::shared_ptr<const void> owner)
      : dump_(dump), source_(source), owner_(std::move(owner)) {}

  /// False only for a node that is certainly no tensor. It reads nothing, and never fails.
  static bool may_be_tensor(const PickleNode& node);

  /// The tensor that a node stands for, without a name, or null. `depth` counts its wrappers.
  const DumpTensor* read(const PickleNode& node, int depth = 0);

 private:
  struct TypedStorage {
    std::size_t number;
    Dtype dtype;
  };

  std::optional<DumpTensor> rebuild(const PickleNode& function, const PickleNode& arguments,
                                    int depth);
  DumpTensor dense_part(const PickleNode& node, std::string name, int depth);
  DumpTensor strided(const PickleNode& arguments);
  DumpTensor sparse(const PickleNode& arguments, int depth);
  DumpTensor nested(const PickleNode& arguments, int depth);
  DumpTensor jagged(const PickleNode& keywords, int depth);
  DumpTensor quantized(const PickleNode& arguments, int depth);
  std::function<std::vector<double>()> numbers(const PickleNode& node, int depth,
                                               Dtype& dtype) const;
  TypedStorage storage(const PickleNode& node);
  TypedStorage embedded_storage(const PickleNode& call);

  Dump& dump_;
  const StorageSource& source_;
  std::shared_ptr<const void> owner_;
  std::map<std::string_view, std::size_t> storages_;
  std::map<const char*, TypedStorage> embedded_;   ///< By where they lie in the pickle.
  std::map<const PickleNode*, DumpTensor> known_;  ///< So that an array seen twice has one storage.
};

}  // namespace strideguard::detail
