#pragma once

#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/dump.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/statistics.hpp>

namespace strideguard {

struct TensorReport {
  DumpTensor tensor{};
  std::optional<std::int64_t> storage_bytes{};
  std::optional<bool> contiguous{};
  std::optional<LayoutCause> cause{};  ///< Why it is not contiguous.
  std::optional<Statistics> statistics{};
  std::vector<Finding> findings{};
};

struct FileReport {
  std::string path{};
  std::optional<Dump::Format> format{};
  std::vector<TensorReport> tensors{};
  std::vector<Finding> findings{};  ///< About a contract's scalars, and tensors that are missing.
  std::optional<std::string> error{};  ///< Why the file could not be read.
};

/// Writes the report as one JSON object in ASCII; docs/stride-audit.md lists its keys.
void write_json(std::ostream& out, std::span<const FileReport> files);

}  // namespace strideguard
