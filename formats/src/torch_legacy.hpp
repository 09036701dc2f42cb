#pragma once

#include <strideguard/dump.hpp>

#include "pickle/tensor.hpp"

namespace strideguard::detail {

/// torch.save's form before 1.6: five pickles in a row, and then the storages.
class LegacyFile {
 public:
  /// Throws FormatError.
  explicit LegacyFile(const Bytes& contents);

  const Pickle& object() const { return *object_; }
  const Bytes& program() const { return program_; }
  /// It lasts as long as this does.
  StorageSource storages() const;
  /// What follows the last storage.
  std::string_view rest() const { return rest_; }

 private:
  std::unique_ptr<const Pickle> take_pickle();

  std::string_view rest_;
  Bytes program_;
  std::unique_ptr<const Pickle> object_;
  std::map<std::string_view, std::string_view> data_;
};

}  // namespace strideguard::detail
