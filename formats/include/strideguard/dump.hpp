#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/error.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// A file that cannot be read. The message gives the cause, without the path.
class FormatError : public Error {
 public:
  using Error::Error;
};

/// Bytes, and whatever keeps them alive: a mapped file, or a decompressed copy.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

struct DumpStorage {
  std::optional<std::int64_t> bytes{};
  std::endian byte_order = std::endian::little;
  /// Gives at least `bytes` bytes, or throws FormatError. Empty if the file has no data.
  std::function<Bytes()> read{};
};

struct DumpTensor {
  enum class Kind : std::uint8_t { dense, numpy, quantized, sparse, nested, meta };

  /// Dict keys, list indices and attribute names joined with "."; empty for a bare tensor.
  std::string name{};
  Kind kind = Kind::dense;
  std::optional<Dtype> dtype{};  ///< Nothing for a NumPy type that PyTorch lacks.
  std::string descr{};           ///< NumPy's name for the type.
  Dims shape{};
  std::optional<Dims> strides{};  ///< Nothing for a sparse or nested tensor.
  std::int64_t offset = 0;        ///< In elements.
  std::optional<std::size_t> storage{};
  bool conj = false;  ///< PyTorch's lazy bits: the values are the conjugates, or the negatives,
  bool neg = false;   ///< of those stored.
};

std::string_view to_string(DumpTensor::Kind kind);

struct Dump {
  enum class Format : std::uint8_t { torch_zip, npy, layout };

  Format format{};
  std::vector<DumpTensor> tensors{};
  std::vector<DumpStorage> storages{};  ///< In order of first use.
};

std::string_view to_string(Dump::Format format);

/// Reads torch.save's zip form, .npy or a layout file, told apart by content. Nothing in the file
/// is run or imported, and tensor data is not touched until it is asked for. Throws FormatError.
Dump read_dump(const std::filesystem::path& path);
Dump read_dump(const Bytes& contents);

/// A strided tensor as a view for the validator, in a storage that starts at a made-up address,
/// which must not be read. A type that has no Dtype stands in as bits8.
View paper_view(const Dump& dump, const DumpTensor& tensor,
                std::uintptr_t storage_address = std::uintptr_t{1} << 62);

}  // namespace strideguard
