#pragma once

#include <cstdint>
#include <variant>

#include "common/gpu_traits.hpp"
#include "common/tuning.hpp"
#include "reduce/exact/enclosure.hpp"
#include "reduce/exact/tile_plan.hpp"
#include "reduce/problem.hpp"

// How a GPU shares out an exact reduction. The result does not depend on any of it.
//   item    what a thread loads at once from each input
//   place   the outputs that an item adds to: one, or a few side by side
//   lane    one of the threads that share a place
//   chunk   the items of a place that one block takes
// A place of one chunk is finished by its block, with a finer enclosure and the second pass if it
// needs them. Otherwise a second kernel merges the chunks and lists the outputs that are unsettled,
// and a third shares those among warps.

namespace strideguard::detail {

enum class Packing : std::uint8_t {
  none,        ///< An item is one term, of any dtypes and strides.
  rows,        ///< An item is one vector load of an output's terms.
  short_rows,  ///< An item is one such load for each of a few outputs, to keep enough in flight.
  columns,     ///< An item is one vector load, with a term for each of a few outputs.
  weighted_columns,  ///< The same for one input, and from the other a weight that they share.
  tiles,             ///< There are no items: a block copies tiles to shared memory (tile_plan.hpp).
  few_rows,          ///< As rows, with a block for each, where latency is all that counts.
};

/// The bytes of one vector load.
constexpr int pack_bytes(Packing packing, int element_bytes) {
  const int most = tuning::exact_columns_per_thread * element_bytes;
  return packing == Packing::columns && most < tuning::vector_bytes ? most : tuning::vector_bytes;
}

struct Sharing {
  std::int64_t places = 0;
  std::int64_t items = 0;  ///< Of each place.
  int lanes = 1;           ///< A power of two.
  /// Neighbouring threads take neighbouring places, and not the lanes of one.
  bool across = false;
  std::int64_t chunk_items = 0;
  std::int64_t chunks = 1;

  /// A band is the places of one block.
  std::int64_t bands() const { return ceil_div(places, tuning::block_threads / lanes); }
  std::int64_t blocks() const { return bands() * chunks; }
};

/// Byte offsets, after an int64 that counts the list. There is none for places of one chunk.
struct ExactScratch {
  std::int64_t partials = 0;  ///< An enclosure for each chunk of each output.
  std::int64_t list = 0;      ///< The index of each unsettled output.
  std::int64_t slots = 0;     ///< For the first few of those, a number that many warps add to.
  std::int64_t slot_count = 0;
  std::int64_t bytes = 0;
};

struct ExactPlan : Reduction {
  Packing packing = Packing::none;
  /// An empty enclosure of the type that the first pass adds in.
  std::variant<Interval, FloatOffsetInterval, OffsetInterval, FloatPair> enclosure;
  /// Its Finer one costs little more, so blocks may start with that once another has needed it.
  bool finer_is_cheap = false;
  Axes<2> items;
  int tail = 0;  ///< The terms after an output's last whole item.
  /// No two loads of a block share a sector, so it has no use for the L1 cache.
  bool reads_once = false;
  ExactTiles tiles;
  Sharing first;  ///< For tiles, only its chunks count.
  Sharing merge;  ///< Its items are the chunks of `first`.
  std::int64_t second_pass_blocks = 0;
  ExactScratch scratch;
};

/// For at least one output.
ExactPlan plan_exact(const Reduction& reduction, const GpuTraits& gpu,
                     const tuning::Exact& tuning = {});

/// The blocks among which a second pass over all these terms is shared.
std::int64_t count_second_pass_blocks(std::int64_t terms, const tuning::Exact& tuning = {});

}  // namespace strideguard::detail
