#pragma once

#include <cstdint>
#include <optional>

#include "copy/gpu/tuning.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// Both sides are runs of small dense matrices, the source's by columns. A block keeps a stack of
/// them in shared memory as they lie, and gathers the destination's rows from there.
struct MatricesPlan : CopyEnds {
  /// The operand of `stacks`, after CopyPlan's.
  enum Operand : std::uint8_t { first_matrix = 2 };

  int cell_bytes = 0;  ///< What a thread stores at once, which is no more than a row.
  int rows = 0;
  int columns = 0;
  std::int64_t matrices = 0;  ///< Of one run.
  int stack_matrices = 0;
  Axes<3> stacks{};

  int shared_bytes() const {
    return stack_matrices * rows * columns * word_bytes + 2 * tuning::vector_bytes;
  }
};

/// Nothing if the copy is not of such matrices, or they do not suit shared memory.
std::optional<MatricesPlan> plan_matrices(const CopyPlan& copy, const tuning::Copy& tuning);

}  // namespace strideguard::detail
