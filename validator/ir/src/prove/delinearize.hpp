#pragma once

#include <strideguard/view.hpp>

#include "prove/inequalities.hpp"

// Delinearisation recovers an index for each axis of a tensor from a flat offset. A strided view
// has gaps and an order, so it is not enough that an offset lies between the view's ends: each
// index must stay within its own axis.
//
// The strides are known, so each term of the offset is divided by them, from the largest down. For
// example, float32 [4, 6] with strides (8, 1) has 4 rows that are 32 bytes apart and 24 bytes long.
// The offset `32 r + 4 c` has the index r among the rows, and the byte 4 c within a row. An access
// of 4 bytes is inside if r is in 0..3 and c in 0..5. With c = 6 it is in the padding.

namespace strideguard::ir {

/// For some atoms, how far one step of the atom moves the index that it is part of. In the index
/// 128 b + t, the step of b is 128.
using IndexSteps = std::vector<Term>;

inline std::optional<std::int64_t> step_of(const IndexSteps& steps, AtomId atom) {
  const auto found = std::ranges::find(steps, atom, &Term::atom);
  return found == steps.end() ? std::nullopt : std::optional(found->factor);
}

/// A view's axes, with strides in bytes and the largest first. Axes that are broadcast or of size 1
/// are left out. The last axis has stride 1 and counts bytes: those of a dense run of elements, or
/// of one element if the view has no such run.
class Axes {
 public:
  struct Axis {
    std::int64_t stride;
    std::int64_t size;
    int source;  ///< The view's own number for it, or -1 for the bytes of an element.
  };

  /// The axes of a view. Neighbours that could be one axis are merged, unless `keep_apart` is set.
  explicit Axes(const View& view, bool keep_apart = false);

  std::span<const Axis> all() const { return axes_; }
  /// Whether each axis steps clear of those within it, so that an offset has one reading.
  bool is_nested() const { return is_nested_; }

  /// Takes these bytes off the outermost axis, for hold(). They are whole steps of that axis.
  void shorten(const Affine& bytes) { shortfall_ = bytes; }

  /// An index for each axis, from the offset's terms and without its constant. A term that is in
  /// `steps` is placed by the stride of its whole index, and not by its own factor.
  std::vector<Affine> delinearize(const Space& space, const Affine& offset,
                                  const IndexSteps& steps = {}) const;
  /// Whether the indices of an access of `width` bytes are proved to stay within their axes.
  bool hold(const Space& space, const Inequalities& inequalities, const Affine& offset,
            std::int64_t width, const IndexSteps& steps = {}) const;

 private:
  std::vector<Axis> axes_;
  std::int64_t origin_;  ///< From the lowest byte to the pointer.
  Affine shortfall_;
  bool is_nested_ = true;
};

/// Whether each of the `width` bytes at `offset` belongs to an element of the view. Nothing if that
/// cannot be told.
std::optional<bool> is_within(const View& view, std::int64_t offset, std::int64_t width);

}  // namespace strideguard::ir
