#pragma once

#include <strideguard/view.hpp>

#include "prove/inequalities.hpp"

namespace strideguard::ir {

/// For some atoms, how far one of their steps moves the index that they are part of.
using IndexSteps = std::vector<Term>;

inline std::optional<std::int64_t> step_of(const IndexSteps& steps, AtomId atom) {
  const auto found = std::ranges::find(steps, atom, &Term::atom);
  return found == steps.end() ? std::nullopt : std::optional(found->factor);
}

/// A view's axes as an offset meets them: in bytes, by falling stride, without those that are
/// broadcast. The last has stride 1, and is the bytes of an element if nothing is dense.
class Axes {
 public:
  struct Axis {
    std::int64_t stride;
    std::int64_t size;
    int source;  ///< The view's own number for it, or -1 for the bytes of an element.
  };

  /// Neighbours that make one dense run become one axis, unless they are kept apart.
  explicit Axes(const View& view, bool keep_apart = false);

  std::span<const Axis> all() const { return axes_; }
  /// Whether each axis steps clear of those within it, so that an offset has one reading.
  bool is_nested() const { return is_nested_; }

  /// An offset's terms as an index on each axis. A term goes where its index's step belongs.
  std::vector<Affine> delinearize(const Space& space, const Affine& offset,
                                  const IndexSteps& steps = {}) const;
  /// Whether those indices provably stay within their axes.
  bool hold(const Space& space, const Inequalities& inequalities, const Affine& offset,
            std::int64_t width, const IndexSteps& steps = {}) const;

 private:
  std::vector<Axis> axes_;
  std::int64_t origin_;  ///< From the lowest byte to the pointer.
  bool is_nested_ = true;
};

/// Whether every one of these bytes belongs to an element. Nothing if that cannot be told.
std::optional<bool> is_within(const View& view, std::int64_t offset, std::int64_t width);

}  // namespace strideguard::ir
