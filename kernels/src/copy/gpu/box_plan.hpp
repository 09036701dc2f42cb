#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "copy/gpu/tuning.hpp"
#include "copy/word_plan.hpp"

// A box is a range of indices along each axis, which one block moves. It is long along the source's
// fastest axes and along the destination's, whichever those are, so both sides see it as runs.
//
// The block copies the source's runs to shared memory as they lie, in aligned vectors. There each
// axis keeps its stride modulo a vector, so a word's place is still a sum of indices times
// strides. Threads then gather aligned cells of the destination's runs from there.
//
// Take int8 [1000, 1000, 3] with its first two axes swapped, and a box of [64, 64, 3]. The source
// has 64 runs of 192 bytes, which are 3000 bytes apart. They are staged 216 apart, since that too
// is 8 modulo 16. So each run of the destination is staged at 0, 1, 2, 216, 217, 218, 432 and so
// on.
//
// box_shape.hpp chooses a box's steps, box_staging.hpp lays it out in shared memory, and
// box_cost.hpp estimates its time. plan_boxes() tries a few, and boxes.hpp has what the threads do.

namespace strideguard::detail {

/// The words in a cell, which a thread stores at once.
constexpr int box_cell_words(int word_bytes) {
  return std::min(tuning::vector_bytes / word_bytes, 4);
}

/// How boxes divide one axis. Every box is whole, so the last may overlap the one before.
struct BoxSide : Axis<2> {
  int step = 1;  ///< From one box to the next.
  /// A box also stages this many earlier indices, so that its runs can start at a sector.
  int halo = 0;
  int staged_stride = 0;

  int extent() const { return step + halo; }
  std::int64_t boxes() const { return ceil_div(size, step); }
};

/// Its words are the destination's. The source's have another size if they are converted.
struct BoxPlan : CopyEnds {
  static constexpr std::size_t max_sides = 16;
  static constexpr std::size_t max_run_axes = 8;

  int source_word_bytes = 1;
  /// The source's first byte and the one after its last, beyond which no load may reach.
  std::array<const std::byte*, 2> source_span{};
  std::vector<BoxSide> sides{};  ///< The destination's fastest first.
  int threads = 0;

  /// The source's runs.
  struct Staging {
    std::uint32_t run_sides = 0;  ///< A bit for each side that a run spans.
    int run_bytes = 0;
    int run_vectors = 0;  ///< The most that hold one run.
    int origin = 0;       ///< Of a run's first word, from its lowest byte.
    int runs = 1;
    int bytes = 0;
    int run_threads = 0;

    bool spans(std::size_t side) const { return (run_sides >> side & 1) != 0; }
  } staging{};

  /// The destination's runs. One spans the sides before `last_side` whole, and that one in part.
  struct Gathering {
    std::size_t last_side = 0;
    int slice_words = 1;  ///< Of one index along the last side.
    /// A table has the staged offsets of this many words of a run. Later ones repeat those. It is
    /// zero for a run along one side, whose words are evenly spaced and need no table.
    int period = 0;
    int runs = 1;
    bool is_dense = true;  ///< A run with gaps is stored word by word.
    int run_threads = 0;
    /// A few threads sit out the start of a run, so that each warp stores whole sectors.
    bool starts_at_sectors = false;
    /// Thread t loads its words in the order of their indices xor t >> turn_shift, so that
    /// neighbours meet in fewer banks.
    int turn_shift = 0;
    /// Between the runs that a warp stores together. Distant runs may start alike in a sector,
    /// where neighbours do not, and then meet in fewer banks.
    int run_spacing = 1;

    bool is_even() const { return period == 0; }
  } gathering{};

  static constexpr int entry_bytes = 16;  ///< Of a run, in a list in shared memory.

  /// Those that a warp stores together.
  int warp_runs() const { return std::max(int{tuning::warp_threads} / gathering.run_threads, 1); }
  int cell_words() const { return box_cell_words(word_bytes); }
  int run_words() const { return gathering.slice_words * sides[gathering.last_side].extent(); }
  int cell_bytes() const { return cell_words() * word_bytes; }
  std::int64_t boxes() const;
  /// Of the sides along which a box has several words, the one with the least source stride.
  /// `taken` has a bit for each side to pass over.
  std::optional<std::size_t> fastest_in_source(std::uint32_t taken) const;
  /// The words of one run that may lie outside its whole, aligned cells.
  int max_loose_words() const;
  /// The greatest power of two, up to a sector, that divides the start of each run of the
  /// destination.
  std::int64_t run_alignment() const;

  /// Shared memory lists the source's runs, the destination's and the offsets. The staged bytes
  /// follow.
  int destination_list_offset() const { return staging.runs * entry_bytes; }
  int table_offset() const { return destination_list_offset() + gathering.runs * entry_bytes; }
  int staged_offset() const;
  int shared_bytes() const { return staged_offset() + staging.bytes; }
};

/// Nothing if the copy has too many axes. `converted_bytes` is the size of the source's words if
/// they are converted.
std::optional<BoxPlan> plan_boxes(const CopyPlan& copy, const tuning::Boxes& tuning,
                                  std::optional<int> converted_bytes = {});

}  // namespace strideguard::detail
