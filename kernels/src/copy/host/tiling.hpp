#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// Cuts a copy into tiles: boxes that fit a cache, and that reach as far as they can along the
/// fastest axes of both sides. Where those axes are short, a tile spans several of them.
class CopyTiling {
 public:
  CopyTiling(const CopyPlan& plan, std::int64_t tile_bytes);

  std::int64_t count() const;
  /// The plan's axes, with one tile's sizes. Tiles are in the destination's order, and none is
  /// larger than the first along any axis.
  CopyPlan tile(std::int64_t index) const;
  /// The indices of the axes, the source's fastest first.
  const std::vector<std::size_t>& source_order() const { return source_order_; }
  /// How many of the fastest axes both sides have in the same order.
  std::size_t common_axes() const;

 private:
  const CopyPlan& plan_;
  std::vector<std::size_t> source_order_;
  std::vector<std::int64_t> extents_;
};

}  // namespace strideguard::detail
