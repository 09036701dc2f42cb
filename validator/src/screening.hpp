#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>

#include <strideguard/argument.hpp>
#include <strideguard/detail/screen.hpp>

// The tests of a Screen. Those that look at several tensors assume that each is there, with a rank
// that its shape allows.

namespace strideguard::detail {

/// Keeps the rare branch out of the usual launch's cache lines.
[[gnu::always_inline]] inline bool unusual(bool condition) {
  return __builtin_expect_with_probability(condition, false, 0.9999);
}

inline bool has_dtype_and_rank(const Screen::Tensor& test, const View& view) {
  return (test.dtypes >> static_cast<int>(view.dtype()) & 1) != 0 &&
         (view.traits().bits & test.forbidden_traits & Traits::every_rank) == 0 &&
         view.data() != nullptr;
}

inline bool passes(const Screen::Tensor& test, const View& view, Device device) {
  const std::uint64_t faults = (~test.dtypes >> static_cast<int>(view.dtype()) & 1) |
                               (view.traits().bits & test.forbidden_traits) |
                               (view.address() & test.address_bits) |
                               (view.traits().pitches & test.pitch_bits);
  return faults == 0 && view.device() == device;
}

inline bool passes(const Screen::Scalar& test, const Argument& argument) {
  if (argument.kind == Argument::Kind::real) return std::abs(argument.real()) <= test.largest_real;
  return argument.integer >= test.lowest && argument.integer <= test.highest &&
         !argument.beyond_int64;
}

inline std::int64_t size_at(Screen::Axis at, const Argument* arguments) {
  const View& view = *arguments[at.position].view;
  return view.shape()[at.axis < 0 ? at.axis + view.rank() : at.axis];
}

inline bool dtypes_are_tied(const Screen& screen, const Argument* arguments) {
  if (!screen.covers_dtypes) return false;
  for (const auto [a, b] : screen.equal_dtypes) {
    if (arguments[a].view->dtype() != arguments[b].view->dtype()) return false;
  }
  return true;
}

inline bool sizes_are_tied(const Screen& screen, const Argument* arguments) {
  if (!screen.covers_shapes) return false;
  for (const auto [a, b] : screen.equal_shapes) {
    const std::int64_t* needed = arguments[a].view->shape().begin();
    for (const std::int64_t size : arguments[b].view->shape()) {
      if (unusual(size != *needed++)) return false;
    }
  }
  for (const Screen::SizeTie& tie : screen.equal_sizes) {
    std::int64_t needed = tie.number;
    if (tie.kind == Screen::SizeTie::Kind::axis) {
      needed = size_at(tie.other, arguments);
    } else if (tie.kind == Screen::SizeTie::Kind::scalar) {
      const Argument& scalar = arguments[tie.other.position];
      if (scalar.kind != Argument::Kind::integer) return false;
      needed = scalar.integer;
    }
    if (size_at(tie.axis, arguments) != needed) return false;
  }
  return true;
}

/// A stride or size, before it is scaled, where it takes little thought. Nothing otherwise.
inline std::optional<std::int64_t> plain_value(const Screen::Derived& test, const View* view) {
  if (unusual(view == nullptr || (view->traits().bits & Traits::unusual) != 0)) return std::nullopt;
  const int axis = test.source.axis + (test.source.axis < 0 ? view->rank() : 0);
  if (unusual(axis < 0 || axis >= view->rank())) return std::nullopt;
  const std::int64_t* sizes = view->shape().begin();
  if (!unusual(sizes[axis] == 1)) return (test.is_size ? sizes : view->strides().begin())[axis];
  if (test.may_broadcast) return std::nullopt;
  if (test.is_size) return 1;
  if (axis > 0 || test.row_major_pitch == 0 || view->rank() < 2 || sizes[1] == 1)
    return std::nullopt;
  const std::int64_t stride = sizes[1] * view->strides()[1];
  if ((stride * view->element_size() & (test.row_major_pitch - 1)) != 0) return std::nullopt;
  return stride;
}

inline void store_integer(void* destination, std::int64_t value, std::int64_t bytes) {
  static_assert(std::endian::native == std::endian::little, "an integer is cut to its low bytes");
  // Fixed sizes become single stores.
  if (unusual(bytes < 4)) {
    std::memcpy(destination, &value, bytes);
  } else if (bytes == 4) {
    std::memcpy(destination, &value, 4);
  } else {
    std::memcpy(destination, &value, 8);
  }
}

/// Moves `test` on to the last of its position. Returns whether they give one `value`, which fits
/// its parameter and contradicts nothing.
inline bool passes(const Screen::Derived*& test, const Argument* arguments, std::int64_t& value) {
  const std::optional<std::int64_t> first =
      plain_value(*test, arguments[test->source.position].view);
  bool agreed = first.has_value();
  while (unusual(!test->last)) {
    ++test;
    agreed = agreed && plain_value(*test, arguments[test->source.position].view) == first;
  }
  if (!agreed || __builtin_mul_overflow(*first, test->scale, &value)) return false;
  const Argument& given = arguments[test->position];
  return value >= test->lowest && value <= test->highest &&
         (given.kind == Argument::Kind::absent || (given.integer == value && !given.beyond_int64));
}

}  // namespace strideguard::detail
