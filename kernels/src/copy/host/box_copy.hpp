#pragma once

#include <cstddef>
#include <cstdint>

#include "common/axes.hpp"
#include "copy/host/simd.hpp"

namespace strideguard::detail {

/// Copies a box of words on one thread, with no regard for the caches. It picks two axes for its
/// inner loops, and walks the others in the order given.
class BoxCopy {
 public:
  /// The axes have the operands of a CopyPlan. If it `streams`, long dense rows go past the caches,
  /// and the caller calls finish_streaming().
  BoxCopy(Axes<2> axes, std::int64_t word_bytes, const CopyKernels& kernels, bool streams = false);

  void operator()(std::byte* destination, const std::byte* source) const {
    walk(axes_.size() - 1, destination, source);
  }

 private:
  bool choose_transpose(std::int64_t word_bytes, const CopyKernels& kernels);
  void choose_rows(std::int64_t word_bytes);
  void walk(std::size_t axis, std::byte* destination, const std::byte* source) const;

  Axes<2> axes_;  ///< At least two. The first two are those of the inner loops.
  CopyMatrix copy_matrix_ = nullptr;
  decltype(CopyKernels::stream) stream_ = nullptr;
};

}  // namespace strideguard::detail
