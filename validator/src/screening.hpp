#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include <strideguard/argument.hpp>
#include <strideguard/detail/screen.hpp>

// The tests of a Screen. Those that look at several tensors assume that each is there, with a rank
// that its shape allows.

namespace strideguard::detail {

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

/// Calls plain(test, value) for each stride and size that is simply that of an axis longer than 1,
/// fits its parameter and contradicts nothing, and unusual(position) for each other one.
template <class Plain, class Unusual>
void screen_derived(const Screen& screen, const Argument* arguments, const Plain& plain,
                    const Unusual& unusual) {
  const auto read = [arguments](const Screen::Derived& test, std::int64_t& value) {
    const View* view = arguments[test.source.position].view;
    if (view == nullptr || (view->traits().bits & Traits::unusual) != 0) return false;
    const int axis = test.source.axis + (test.source.axis < 0 ? view->rank() : 0);
    if (axis < 0 || axis >= view->rank() || view->shape()[axis] == 1) return false;
    return !__builtin_mul_overflow((test.is_size ? view->shape() : view->strides())[axis],
                                   test.scale, &value);
  };
  for (auto test = screen.derived.begin(); test != screen.derived.end(); ++test) {
    std::int64_t value = 0;
    bool usual = read(*test, value);
    while (!test->last) {
      std::int64_t next = 0;
      usual = read(*++test, next) && next == value && usual;
    }
    const Argument& given = arguments[test->position];
    if (usual && value >= test->lowest && value <= test->highest &&
        (given.kind == Argument::Kind::absent || (given.integer == value && !given.beyond_int64))) {
      plain(*test, value);
    } else {
      unusual(test->position);
    }
  }
}

}  // namespace strideguard::detail
