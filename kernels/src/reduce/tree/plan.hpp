#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "reduce/problem.hpp"

// The tree of `pairwise` and `kahan`, from its leaves up:
//   group   the terms of one 16-byte load, added as a tree
//   batch   tuning::reduce_batch groups, added as a tree
//   lane    a few batches, added in turn; on a GPU, one thread
//   chunk   up to a block of lanes, added as a tree, giving one partial result
// Further passes treat the partial results as groups, until one is left for each output.
// The tree depends on shapes and strides alone, so both backends give the same bits.

namespace strideguard::detail {

struct ReducePass {
  std::int64_t items = 0;  ///< For each output: groups in the first pass, then partial results.
  int lanes = 1;           ///< A power of two.
  std::int64_t chunk_items = 0;
  std::int64_t chunks = 1;  ///< For each output; 1 in the last pass.
  /// The index in scratch memory of this pass's first partial result.
  std::int64_t first_partial = 0;
};

struct ReducePlan : Reduction {
  /// The third operand of `groups`: a group's index along the fastest reduced axis.
  static constexpr std::size_t first_term = 2;

  Method method = Method::kahan;
  Axes<3> groups;
  std::array<bool, 2> vector_loads{};  ///< Each full group of this input is one aligned load.
  /// Neighbouring threads take neighbouring outputs, as in a sum down columns, and not lanes.
  bool across_outputs = false;

  std::vector<ReducePass> passes;
  int depth = 0;              ///< The most additions between a term and its output.
  std::int64_t partials = 0;  ///< Accumulators of scratch memory.
};

/// For at least one output.
ReducePlan plan_reduce(const Reduction& reduction, Method method);

}  // namespace strideguard::detail
