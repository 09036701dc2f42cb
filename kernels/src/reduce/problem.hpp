#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <strideguard/reduce.hpp>

#include "common/axes.hpp"

// What is summed into what, whatever the method.

namespace strideguard::detail {

/// The views of one call. Null for what it does not have.
struct ReduceOperands {
  const View* x = nullptr;
  const View* y = nullptr;
  const View* values = nullptr;
  const View* bounds = nullptr;
  const View* state = nullptr;
  const View* second_passes = nullptr;
};

struct Reduction {
  /// The operands of `outputs`. The first two are those of `reduced` too.
  enum Operand : std::uint8_t { x, y, value, bound };

  Device device = Device::host();
  bool is_dot = false;
  std::array<const std::byte*, 2> inputs{};
  /// The inputs are swapped if need be, so that the first's is not the earlier in the dtype table.
  std::array<Dtype, 2> input_dtypes{};
  Dtype dtype = Dtype::float32;  ///< The inputs', promoted.
  Dtype value_dtype = Dtype::float32;
  std::byte* values = nullptr;
  std::byte* bounds = nullptr;
  std::int64_t* second_passes = nullptr;

  Axes<2> reduced;
  Axes<4> outputs;
  Dims shape;         ///< The inputs', broadcast.
  Dims output_shape;  ///< That, without the reduced axes.

  std::int64_t terms() const { return count_positions(reduced); }  ///< Of each output.
  bool is_mixed() const { return input_dtypes[x] != input_dtypes[y]; }
  std::int64_t term_bytes() const {
    return info(input_dtypes[x]).size + (is_dot ? info(input_dtypes[y]).size : 0);
  }
  /// 1 for a sum, and for the dot of a view with itself.
  std::size_t distinct_inputs() const;
  /// Whether neighbouring outputs lie closer together than neighbouring terms, as down columns.
  bool runs_across_outputs() const {
    return outputs.front().size > 1 && spacing(outputs.front()) < spacing(reduced.front());
  }
  /// Whether an input's address and its strides, but for those of `run`, are multiples of `bytes`.
  bool is_aligned(std::size_t input, const void* run, std::int64_t bytes) const;
};

/// By NumPy's rules; nothing if they do not allow it.
std::optional<Dims> broadcast_together(const Dims& a, const Dims& b);

/// 1 for each axis that is reduced, and 0 for the others.
Dims mark_reduced(const ReducedAxes& axes, const Dims& shape);

/// Throws a Refusal, or InvalidArgument for an axis that is not there or is given twice. It reads
/// metadata only, but waits for the stream if the host is to work on managed memory.
Reduction check_reduction(ReduceOperands operands, const ReducedAxes& axes, Stream stream);

/// For a state that is to be rounded into `value`. Returns where that can run.
Device check_rounding(const View& value, const View& state, Stream stream);

}  // namespace strideguard::detail
