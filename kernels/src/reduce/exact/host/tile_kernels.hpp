#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <strideguard/dtype.hpp>

#include "common/host_tuning.hpp"

// The vector code of the host's `exact`, and the data that it works on.
//   block   the terms that one call adds: some lines, each of which is a run of elements
//   tile    the outputs whose running sums are kept together

namespace strideguard::detail {

/// Which terms of a block belong to one output.
enum class BlockKind : std::uint8_t {
  rows,     ///< Those of one line.
  columns,  ///< Those at one position of every line.
  whole,    ///< All of them.
};

/// A block as the kernels take it. Its runs are dense, and at least one vector long.
struct TermBlock {
  struct Input {
    const std::byte* first = nullptr;
    std::int64_t pitch = 0;  ///< The bytes from one line to the next.
  };

  BlockKind kind;
  Dtype dtype;
  int run;
  int lines;
  Input x;
  Input y;  ///< Its `first` is null for a sum.
};

/// How the terms are added, which decides what the words of a running sum mean. Both ways round
/// upwards.
enum class HostSummation : std::uint8_t {
  /// Two words, which are the sum of the terms and the sum of their negatives. Each product must be
  /// exact as a double.
  plain,
  /// Three words. The third is the sum, and the first two bound how far above and below it the true
  /// sum lies.
  compensated,
};

/// The running sums of a tile, stored word by word. The padding is room for one more vector,
/// and keeps the words of one sum in different cache sets.
struct alignas(tuning::cache_line_bytes) TileSums {
  static constexpr int padding = tuning::host_max_lanes;
  std::array<std::array<double, tuning::host_tile_outputs + padding>, 3> words;
};

/// The running sums that a block is added to.
struct SumsTarget {
  TileSums& sums;
  int start;  ///< The index of the first of them.
  /// Whether they are to be set instead. Up to a vector of the sums after them is then set to zero.
  bool is_first;
};

/// The results of a tile, as codes of their format.
using TileCodes = std::array<std::uint64_t, tuning::host_tile_outputs>;
/// Stands for a result whose ends round to different codes. No result has this code.
inline constexpr std::uint64_t unsettled_code = ~std::uint64_t{0};

/// Widened terms, as the second pass takes them.
using Tile = std::array<double, tuning::host_tile>;

/// The kernels for one instruction set.
struct TileKernels {
  /// Adds a block's terms to the sums of its outputs. The thread must round upwards.
  using Add = void(const TermBlock& block, SumsTarget target);
  /// Adds the first `count` sums of a part to compensated totals, or sets those if `is_first`. The
  /// thread must round upwards.
  using Fold = void(const TileSums& part, HostSummation summation, int count, bool is_first,
                    TileSums& totals);
  /// Rounds the first `count` sums to a format, and returns whether all of them are settled. The
  /// thread must round to nearest.
  using Settle = bool(const TileSums& sums, HostSummation summation, int count, FloatFormat format,
                      TileCodes& codes);

  const char* instruction_set;
  int lanes;  ///< The doubles in a vector.
  /// Copies lines of elements that lie `stride` bytes apart to dense lines.
  void (*gather)(TermBlock::Input from, std::int64_t stride, Dtype dtype, int run, int lines,
                 std::byte* to, std::int64_t to_pitch);
  /// Copies one such line to doubles. It writes whole vectors, so `run` needs room for that.
  void (*widen)(const std::byte* first, std::int64_t stride, Dtype dtype, int count,
                std::span<double> run);
  Add* add_plain;
  Add* add_compensated;
  Fold* fold;
  Settle* settle;
};

/// Those that this processor can run, best first.
std::span<const TileKernels> tile_kernels();

}  // namespace strideguard::detail
