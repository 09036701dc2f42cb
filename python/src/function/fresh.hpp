#pragma once

#include <unordered_map>

#include "../binding.hpp"

// A *fresh* tensor is laid out as a new one is: contiguous with the usual strides, aligned to 16
// bytes, and with no lazy bit. A function guard with no declarations has nothing to do for a call
// that has only such tensors, so that is tested first.

namespace strideguard::python {

/// Whether a contiguous view has a stride on an axis of size 1 that a new tensor would not have.
bool has_odd_unit_stride(const View& view);

class FreshTest {
 public:
  /// holds_no_array(value) says whether that is so for every value of its type.
  explicit FreshTest(nb::object holds_no_array) : holds_no_array_(std::move(holds_no_array)) {}

  /// True proves that every tensor in the value is fresh.
  bool passes(nb::handle value, int depth = 0);
  /// Whether no value of its type is or holds an array.
  bool is_of_plain_type(nb::handle value);

 private:
  nb::object holds_no_array_;
  /// Each type is held, so that no other takes its address.
  std::unordered_map<const void*, std::pair<nb::object, bool>> types_;
};

}  // namespace strideguard::python
