#pragma once

#include <cstdint>
#include <variant>

#include "copy/gpu/box_plan.hpp"
#include "copy/gpu/tile_plan.hpp"
#include "copy/gpu/tuning.hpp"
#include "copy/word_plan.hpp"

// How a GPU shares out a copy. Each strategy follows from the strides, and none is timed.

namespace strideguard::detail {

/// Each thread moves a few words. It takes any layout.
struct WordsPlan : CopyPlan {
  /// The source is broadcast along the destination's fastest axis, so each word fills a vector.
  bool repeats = false;
};

/// The destination is dense along a run, and the source is not, or is aligned differently. Each
/// thread gathers the words of a few aligned vectors of the destination.
struct GatherPlan : CopyEnds {
  Axis<2> row{};   ///< A run is one row,
  Axis<2> rows{};  ///< or several that follow each other in the destination.
  /// Words that are smaller than a register are loaded in whole registers, and shifted.
  bool shifts = false;
  std::int64_t run_cells = 0;
  Axes<2> runs{};
};

/// One side is a run of short pixels, and the other has a dense, aligned plane for each word of a
/// pixel. A block keeps a strip of pixels in shared memory, laid out as they are in that run.
struct PlanesPlan : CopyEnds {
  /// The operand of `strips`, after CopyPlan's.
  enum Operand : std::uint8_t { first_pixel = 2 };

  bool joins = false;  ///< The planes are the source.
  Axis<2> pixels{};
  Axis<2> planes{};
  int strip_pixels = 0;
  Axes<3> strips{};

  CopyPlan::Operand planar() const { return joins ? CopyPlan::from : CopyPlan::to; }
  CopyPlan::Operand packed() const { return joins ? CopyPlan::to : CopyPlan::from; }
  int pitch() const { return static_cast<int>(pixels.strides[packed()]); }
  int shared_bytes() const { return strip_pixels * pitch() + tuning::vector_bytes; }
};

using GpuCopyPlan = std::variant<WordsPlan, GatherPlan, PlanesPlan, TilePlan, BoxPlan>;

/// Whether a copy is left to the driver's memcpy. That is slow on a large block whose two ends are
/// aligned differently, so a kernel moves such a block if it can reach both ends.
bool suits_memcpy(const CopyPlan& copy, const tuning::Copy& tuning);

/// For a copy that does not suit a memcpy, of at most tuning.max_words.
GpuCopyPlan plan_gpu_copy(const CopyPlan& copy, const tuning::Copy& tuning);

/// Two copies that together are this one.
std::array<CopyPlan, 2> halve(const CopyPlan& copy);

/// Calls run(part) for each part of a copy: one, unless it is too long for 32-bit indices.
template <class Run>
void for_each_part(const CopyPlan& copy, const tuning::Copy& tuning, const Run& run) {
  if (count_positions(copy.axes) <= tuning.max_words) return run(copy);
  for (const CopyPlan& half : halve(copy)) for_each_part(half, tuning, run);
}

/// Calls run(plan) for each launch that a copy takes.
template <class Run>
void for_each_launch(const CopyPlan& copy, const tuning::Copy& tuning, const Run& run) {
  for_each_part(copy, tuning,
                [&](const CopyPlan& part) { std::visit(run, plan_gpu_copy(part, tuning)); });
}

}  // namespace strideguard::detail
