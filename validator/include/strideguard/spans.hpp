#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include <strideguard/view.hpp>

// Views of spans and mdspans, from the standard library or from CCCL, which need no header here.
// They know no device, so it is given; sg::view(span) in gpu.hpp looks it up.

namespace strideguard {

template <class Span>
concept ElementSpan = Element<typename Span::element_type> && requires(const Span& span) {
  { span.data() } -> std::same_as<typename Span::element_type*>;
  span.size_bytes();
};

/// An mdspan whose handle is a plain pointer. Its accessor must not change the values.
template <class Span>
concept ElementMdspan = Element<typename Span::element_type> && requires(const Span& span) {
  { span.data_handle() } -> std::convertible_to<typename Span::element_type*>;
  span.mapping();
};

template <ElementSpan Span>
View view(const Span& span, Device device) {
  return View(span.data(), {span.size()}, device);
}

template <ElementMdspan Span>
View view(const Span& span, Device device) {
  static_assert(Span::is_always_strided(), "this mdspan's layout has no strides");
  Dims shape;
  Dims strides;
  std::ptrdiff_t first = 0;
  if constexpr (Span::rank() > 0) {
    for (std::size_t axis = 0; axis < Span::rank(); ++axis) {
      shape.push_back(static_cast<std::int64_t>(span.extent(axis)));
      strides.push_back(static_cast<std::int64_t>(span.stride(axis)));
    }
  }
  if (!span.empty()) {  // A mapping may start at an offset.
    first = [&]<std::size_t... Axes>(std::index_sequence<Axes...>) {
      return static_cast<std::ptrdiff_t>(
          span.mapping()(static_cast<typename Span::index_type>(Axes * 0)...));
    }(std::make_index_sequence<Span::rank()>{});
  }
  typename Span::element_type* data = span.data_handle();
  return View(data + first, std::move(shape), std::move(strides), device);
}

}  // namespace strideguard
