#pragma once

#include <cstdint>
#include <variant>

#include "copy/gpu/box_plan.hpp"
#include "copy/gpu/matrices_plan.hpp"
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

/// One side is a run of short pixels, and the other has a dense plane for each word of a pixel. A
/// block keeps a strip of pixels in shared memory, laid out as they are in that run.
struct PlanesPlan : CopyEnds {
  /// The operand of `strips`, after CopyPlan's.
  enum Operand : std::uint8_t { first_pixel = 2 };

  bool joins = false;  ///< The planes are the source.
  Axis<2> pixels{};
  Axis<2> planes{};
  int strip_pixels = 0;
  int plane_cells = 0;  ///< The vectors of one plane that a block moves.
  int halo = 0;         ///< Those start up to this many pixels early, where they are aligned.
  Axes<3> strips{};

  CopyPlan::Operand planar() const { return joins ? CopyPlan::from : CopyPlan::to; }
  CopyPlan::Operand packed() const { return joins ? CopyPlan::to : CopyPlan::from; }
  int pitch() const { return static_cast<int>(pixels.strides[packed()]); }
  int staged_offset() const;  ///< Shared memory holds the halo, and then the strip.
  int shared_bytes() const;
};

using GpuCopyPlan =
    std::variant<WordsPlan, GatherPlan, PlanesPlan, MatricesPlan, TilePlan, BoxPlan>;

/// For a copy that is not one block, of at most tuning.max_words.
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
