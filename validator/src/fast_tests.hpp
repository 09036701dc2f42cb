#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include <strideguard/argument.hpp>
#include <strideguard/detail/fast_check.hpp>
#include <strideguard/overlap.hpp>

// The tests of a FastCheck. Those that look at several tensors assume that each is there, with a
// rank that its shape allows.

namespace strideguard::detail {

/// Keeps the rare branch out of the usual launch's cache lines.
[[gnu::always_inline]] inline bool unlikely(bool condition) {
  return __builtin_expect_with_probability(condition, false, 0.9999);
}

inline bool has_dtype_and_rank(const FastCheck::Tensor& test, const View& view) {
  return (test.dtypes >> static_cast<int>(view.dtype()) & 1) != 0 &&
         (view.traits().bits & test.forbidden_traits & Traits::every_rank) == 0 &&
         view.data() != nullptr;
}

inline bool passes(const FastCheck::Tensor& test, const View& view, Device device) {
  const std::uint64_t faults = (~test.dtypes >> static_cast<int>(view.dtype()) & 1) |
                               (view.traits().bits & test.forbidden_traits) |
                               (view.address() & test.address_bits) |
                               (view.traits().pitches & test.pitch_bits);
  return faults == 0 && view.device() == device;
}

inline bool passes(const FastCheck::Disjoint& test, const View& a, const View& b) {
  return !unlikely(ranges_meet(a, b)) ||
         (test.may_be_identical && (&a == &b || same_elements(a, b)));
}

inline std::int64_t size_at(FastCheck::Axis at, const Argument* arguments) {
  const View& view = *arguments[at.position].view;
  return view.shape()[at.axis < 0 ? at.axis + view.rank() : at.axis];
}

inline std::span<const std::int64_t> sizes_at(FastCheck::Axes at, const Argument* arguments) {
  const Dims& shape = arguments[at.position].view->shape();
  return {shape.begin() + at.before, shape.end() - at.after};
}

/// The product of the sizes before an axis. Nothing if there is no such axis, or if it overflows.
inline std::optional<std::int64_t> count_before(const Dims& shape, int axis) {
  const auto rank = static_cast<int>(shape.size());
  const int end = axis == Parameter::every_axis ? rank : axis < 0 ? axis + rank : axis;
  if (end < 0 || end > rank) return std::nullopt;
  std::int64_t count = 1;
  for (const std::int64_t size : std::span(shape.begin(), end)) {
    if (__builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  return count;
}

inline bool dtypes_are_tied(const FastCheck& fast_check, const Argument* arguments) {
  if (!fast_check.covers_dtypes) return false;
  for (const auto [a, b] : fast_check.equal_dtypes) {
    if (arguments[a].view->dtype() != arguments[b].view->dtype()) return false;
  }
  return true;
}

inline bool sizes_are_tied(const FastCheck& fast_check, const Argument* arguments) {
  if (!fast_check.covers_shapes) return false;
  for (const auto [a, b] : fast_check.equal_shapes) {
    const std::int64_t* needed = arguments[a].view->shape().begin();
    for (const std::int64_t size : arguments[b].view->shape()) {
      if (unlikely(size != *needed++)) return false;
    }
  }
  for (const auto& [a, b] : fast_check.equal_axes) {
    if (unlikely(!std::ranges::equal(sizes_at(a, arguments), sizes_at(b, arguments)))) return false;
  }
  for (const FastCheck::SizeTie& tie : fast_check.equal_sizes) {
    std::int64_t needed = tie.number;
    if (tie.kind == FastCheck::SizeTie::Kind::axis) {
      needed = size_at(tie.other, arguments);
    } else if (tie.kind == FastCheck::SizeTie::Kind::scalar) {
      const Argument& scalar = arguments[tie.other.position];
      if (scalar.kind != Argument::Kind::integer) return false;
      needed = scalar.integer;
    }
    if (size_at(tie.axis, arguments) != needed) return false;
  }
  return true;
}

/// A stride or size, before it is scaled. False unless it takes little thought.
inline bool find_plain_value(const FastCheck::Derived& test, const View* view,
                             std::int64_t& value) {
  if (unlikely(view == nullptr) || unlikely((view->traits().bits & Traits::irregular) != 0))
    return false;
  if (unlikely(test.is_count)) {
    const std::optional<std::int64_t> count = count_before(view->shape(), test.source.axis);
    value = count.value_or(0);
    return count && !test.may_broadcast;
  }
  const std::size_t rank = view->shape().size();
  const std::size_t axis = test.source.axis + (test.source.axis < 0 ? rank : 0);
  if (unlikely(axis >= rank)) return false;
  const std::int64_t* sizes = view->shape().begin();
  value = test.is_size ? sizes[axis] : view->strides()[axis];
  if (!unlikely(sizes[axis] == 1)) return true;
  if (test.may_broadcast) return false;
  if (test.is_size) return true;
  if (axis > 0 || test.row_major_pitch == 0 || rank < 2 || sizes[1] == 1) return false;
  value = sizes[1] * view->strides()[1];
  return (value * view->element_size() & (test.row_major_pitch - 1)) == 0;
}

inline void store_integer(void* destination, std::int64_t value, std::int64_t bytes) {
  static_assert(std::endian::native == std::endian::little, "an integer is cut to its low bytes");
  // Fixed sizes become single stores.
  if (unlikely(bytes < 4)) {
    std::memcpy(destination, &value, bytes);
  } else if (bytes == 4) {
    std::memcpy(destination, &value, 4);
  } else {
    std::memcpy(destination, &value, 8);
  }
}

/// Moves `test` on to the last of its position. Returns whether they give one `value`, which fits
/// its parameter and contradicts nothing.
inline bool passes(const FastCheck::Derived*& test, const Argument* arguments,
                   std::int64_t& value) {
  std::int64_t first = 0;
  bool agreed = find_plain_value(*test, arguments[test->source.position].view, first);
  while (unlikely(!test->last)) {
    ++test;
    std::int64_t next = 0;
    agreed = agreed && find_plain_value(*test, arguments[test->source.position].view, next) &&
             next == first;
  }
  if (unlikely(!agreed || __builtin_mul_overflow(first, test->scale, &value))) return false;
  const Argument& given = arguments[test->position];
  if (unlikely(value < test->lowest) || unlikely(value > test->highest)) return false;
  return given.kind == Argument::Kind::absent || (given.integer == value && !given.beyond_int64);
}

}  // namespace strideguard::detail
