#pragma once

#include <map>

#include "prove/linearize.hpp"

// Splits an offset by the scalars that are strides. Linearisation puts each scalar's value in, and
// so forgets which index was multiplied by which stride. The layout can be judged only if that is
// known.
//
// An offset is linear in its strides, so the method is to take its derivative by each. That is the
// stride's *share*: the index that it scales, in bytes. What is left uses no stride.
//
// For example, `4 * (row * pitch + col)` has the share `4 row` for pitch, and the rest `4 col`.

namespace strideguard::ir {

/// An offset as the rest plus each stride times its share. Wrap-arounds are left out.
struct Shares {
  Affine rest{};
  std::map<std::size_t, Affine> by_stride{};  ///< By the stride's position among the parameters.
};

/// Splits offsets by one set of scalars.
class Splitter {
 public:
  /// `is_stride` has an entry for each parameter.
  Splitter(Linearizer& linearizer, const std::vector<bool>& is_stride);

  /// Takes a stride for a multiple of `unit`. Its share is then that of the stride divided by it.
  void count_in(std::size_t stride, std::int64_t unit) { units_[stride] = unit; }

  /// Nothing if the expression is not linear in the strides.
  const std::optional<Shares>& split(Id id);

 private:
  std::optional<Shares> compute(Id id);
  std::optional<Shares> product(Id with_strides, const Affine& factor);
  std::optional<Shares> quotient(Id dividend, std::int64_t divisor);
  template <class Combine>
  std::optional<Shares> combined(Id left, Id right, const Combine& combine);

  Linearizer& linearizer_;
  std::vector<bool> has_stride_;  ///< For each node.
  std::map<std::size_t, std::int64_t> units_;
  std::map<Id, std::optional<Shares>> known_;
};

}  // namespace strideguard::ir
