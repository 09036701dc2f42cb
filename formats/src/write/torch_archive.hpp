#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/dump.hpp>

#include "write/output.hpp"
#include "write/pickle_writer.hpp"

namespace strideguard::detail {

/// A file in torch.save's zip form, while it is being put together.
class TorchArchive {
 public:
  /// `dtype` is that of all its tensors, or nothing if they differ. Returns its number.
  std::size_t add_storage(Payload data, std::optional<Dtype> dtype);
  void add_pickle(std::string_view name, std::string program);

  /// Gives a quantised tensor's scales their storages, which must come before pickle_tensor().
  void prepare(const DumpTensor& tensor);
  /// The call that rebuilds a tensor whose storages are this archive's.
  void pickle_tensor(PickleWriter& out, const DumpTensor& tensor) const;
  /// A dict of tensors by their names.
  std::string pickle_dict(std::span<const DumpTensor> tensors) const;

  void write(const std::filesystem::path& path) const;

 private:
  struct Storage {
    Payload data;
    std::optional<Dtype> typed_as;
  };
  struct Scales {
    Quantization::Channel first;
    std::vector<DumpTensor> tensors;  ///< For a tensor with channels: scales, and zero points.
  };

  void pickle_named(PickleWriter& out, std::span<const DumpTensor> tensors) const;
  void pickle_view(PickleWriter& out, const DumpTensor& tensor) const;
  void pickle_dense(PickleWriter& out, const DumpTensor& tensor) const;
  void pickle_quantized(PickleWriter& out, const DumpTensor& tensor) const;

  std::vector<Storage> storages_;
  std::map<const Quantization*, Scales> scales_;
  std::vector<ZipEntry> pickles_;
};

}  // namespace strideguard::detail
