#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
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
  std::string location{};  ///< Where PyTorch had it, such as "cuda:0".
};

/// A stored integer q stands for (q - zero_point) * scale.
struct Quantization {
  struct Channel {
    double scale;
    double zero_point;
  };

  std::optional<int> axis{};  ///< Nothing if one scale serves the whole tensor.
  bool has_real_zero_points = false;
  /// One for each index of `axis`, or else just one. Throws FormatError.
  std::function<std::vector<Channel>()> read{};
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
  bool requires_grad = false;
  bool parameter = false;
  std::string module_name{};        ///< Inside a saved module: as its state_dict() would have it.
  std::string sparse_layout{};      ///< Such as "sparse_csr", or "jagged".
  bool coalesced = false;           ///< Of a sparse_coo tensor.
  bool masked = false;              ///< A NumPy array with a mask, which is not read.
  std::vector<DumpTensor> parts{};  ///< The dense tensors that make up a sparse or nested one.
  std::shared_ptr<const Quantization> quantization{};
};

std::string_view to_string(DumpTensor::Kind kind);

namespace detail {
struct PickledForm;
}

struct Dump {
  enum class Format : std::uint8_t {
    torch_zip,
    npy,
    layout,
    torch_legacy,
    npz,
    safetensors,
    pickle
  };

  Format format{};
  std::vector<DumpTensor> tensors{};
  std::vector<DumpStorage> storages{};  ///< In order of first use.
  bool torchscript = false;
  bool skipped_data = false;  ///< It was saved under torch.serialization.skip_data.
  /// Its objects refer to one another so much that each is listed along one path only.
  bool has_more_paths = false;
  std::map<std::string, std::string> metadata{};  ///< Of a safetensors file.
  std::map<std::string, std::string>
      launch{};                       ///< Of a refused launch: see RefusedLaunch::options.
  std::vector<std::string> shards{};  ///< If it was read through an index: the files, beside that.
  std::shared_ptr<const detail::PickledForm> pickled{};  ///< What surrounds the tensors.
};

std::string_view to_string(Dump::Format format);

/// Reads the one dump at a path, in any format and wrapping that docs/dump-formats.md lists; "-" is
/// standard input. Nothing in the file is run or imported, and tensor data is not touched until it
/// is asked for. Throws FormatError, also if there are several dumps.
Dump read_dump(const std::filesystem::path& path);
Dump read_dump(const Bytes& contents);

/// A dump, or what was found in place of one.
struct FoundDump {
  std::string path{};    ///< Of the file.
  std::string member{};  ///< Inside it, if it is an archive.
  std::optional<Dump> dump{};
  std::string problem{};  ///< Why there is none.
  bool skipped = false;  ///< It is no dump, and lies in a folder or archive where that is no fault.
};

/// Visits each dump in a file, archive or folder, one at a time. The path may lead into an archive,
/// as "report.zip/inputs.pt" does. If there is no dump, a visit says why.
void find_dumps(const std::filesystem::path& path, const std::function<void(FoundDump)>& visit);

/// A strided tensor as a view for the validator, in a storage that starts at a made-up address,
/// which must not be read. A type that has no Dtype stands in as bits8.
View paper_view(const Dump& dump, const DumpTensor& tensor,
                std::uintptr_t storage_address = std::uintptr_t{1} << 62);

}  // namespace strideguard
