#pragma once

#include <array>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/dump.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/statistics.hpp>

namespace strideguard {

/// What a kernel that takes a tensor to be contiguous reads of it.
struct FlatRead {
  /// Positions count elements from the start of the storage.
  struct Element {
    Dims index;
    std::int64_t should_read;
    std::int64_t reads;
  };

  std::int64_t reads = 0;
  std::int64_t wrong = 0;
  bool is_exact = true;            ///< If not, `wrong` is a lower bound.
  std::int64_t out_of_bounds = 0;  ///< Past the storage or, if its size is unknown, the tensor.
  std::int64_t end = 0;            ///< The first position that is past that.
  std::int64_t columns = 1;        ///< Of the corner.
  std::vector<Element> corner{};
  std::optional<Element> first_wrong{};
  /// At the two positions of `first_wrong`, where the file has them.
  std::optional<Number> right_value{};
  std::optional<Number> read_value{};
};

/// An access that shows a launch to be wrong.
struct FaultyAccess {
  std::array<std::int64_t, 3> block{};
  std::array<std::int64_t, 3> thread{};
  std::int64_t offset = 0;  ///< In bytes from the tensor's pointer.
  std::int64_t bytes = 0;
};

struct TensorReport {
  DumpTensor tensor{};
  std::optional<std::int64_t> storage_bytes{};
  std::optional<bool> contiguous{};
  std::optional<LayoutCause> cause{};  ///< Why it is not contiguous.
  std::optional<Statistics> statistics{};
  std::vector<Finding> findings{};
  std::optional<std::int64_t> used_bytes{};  ///< Of its storage.
  std::vector<std::string> shares_with{};    ///< The first few of the storage's other tensors.
  std::size_t sharers = 0;                   ///< How many there are in all.
  std::vector<TensorReport> parts{};
  /// Of a quantised tensor's integers, or of NumPy's two-byte void type taken as bfloat16.
  std::optional<Statistics> other_statistics{};
  std::shared_ptr<const FlatRead> flat_read{};
  std::string verdict{};  ///< If it was judged against a kernel's IR.
  std::optional<FaultyAccess> witness{};
};

/// A contiguous copy that was written.
struct FixReport {
  std::string path;
  std::vector<std::string> losses;
};

struct FileReport {
  std::string path{};
  std::optional<Dump::Format> format{};
  std::vector<TensorReport> tensors{};
  std::vector<Finding> findings{};  ///< About a contract's scalars, and tensors that are missing.
  std::optional<std::string> error{};  ///< Why the file could not be read.
  std::string member{};                ///< Its path inside an archive.
  bool skipped = false;                ///< It is no dump, as `error` says, and that is no fault.
  bool torchscript = false;
  std::vector<std::string> shards{};
  std::vector<std::string> locations{};  ///< The devices that its storages were on.
  std::map<std::string, std::string> metadata{};
  std::vector<std::string> notes{};  ///< What the report cannot show.
  std::optional<FixReport> fix{};
  std::string verdict{};  ///< Of the launch, if it was judged against a kernel's IR.
};

/// Writes the report as one JSON object in ASCII; docs/stride-audit.md lists its keys.
/// `verdict` is the worst of all the launches, and is left out if it is empty.
void write_json(std::ostream& out, std::span<const FileReport> files,
                std::string_view verdict = "");

}  // namespace strideguard
