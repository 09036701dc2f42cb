#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <strideguard/reduce.hpp>

#include "axes.hpp"

// The tree of a reduction, from its leaves up:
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

struct ReducePlan {
  /// The operands of `groups`; `first_term` is a group's index along `run`.
  enum GroupOperand : std::uint8_t { group_x, group_y, first_term };
  /// The operands of `outputs`.
  enum OutputOperand : std::uint8_t { output_x, output_y, output_value, output_bound };

  Method method = Method::kahan;
  Dtype dtype = Dtype::float32;
  Dtype value_dtype = Dtype::float32;
  bool is_dot = false;
  std::array<const std::byte*, 2> inputs{};
  std::byte* values = nullptr;
  std::byte* bounds = nullptr;

  Axis<2> run;  ///< The fastest reduced axis, which is cut into groups.
  Axes<3> groups;
  Axes<4> outputs;
  std::array<bool, 2> vector_loads{};  ///< Each full group of this input is one aligned load.
  /// Neighbouring threads take neighbouring outputs, as in a sum down columns, and not lanes.
  bool across_outputs = false;

  std::vector<ReducePass> passes;
  std::int64_t terms = 0;     ///< For each output.
  int depth = 0;              ///< The most additions between a term and its output.
  std::int64_t partials = 0;  ///< Accumulators of scratch memory.
};

/// For operands that passed the checks, and at least one output. `y` is null for a sum.
ReducePlan plan_reduce(const Results& results, const View& x, const View* y,
                       std::optional<int> axis, Method method);

}  // namespace strideguard::detail
