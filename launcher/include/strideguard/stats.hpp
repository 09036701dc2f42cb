#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace strideguard {

struct CopyCounts {
  std::int64_t launches = 0;  ///< That were repaired.
  std::int64_t copies = 0;    ///< A copy in and a write-back are one each.
  std::int64_t bytes = 0;

  bool operator==(const CopyCounts&) const = default;
};

struct CopyStats {
  CopyCounts direct;
  CopyCounts captured;  ///< Recorded into a CUDA graph, whose replays cannot be counted.
};

/// The copies that repairs have made in this process, by kernel name.
std::map<std::string, CopyStats> copy_stats();
void reset_copy_stats();

namespace detail {

/// Adds to what copy_stats() reports.
void count_copies(const std::string& kernel, bool captured, const CopyCounts& counts);

}  // namespace detail
}  // namespace strideguard
