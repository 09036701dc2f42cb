#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <strideguard/allocator.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

// sum(x * y) and sum(x) with a proven error bound, for float16, bfloat16, float32 and float64 views
// of any strides. They run where the views live. docs/reductions.md derives the bounds.
// Each throws a Refusal for views that it cannot take.

namespace strideguard {

enum class Method : std::uint8_t {
  pairwise,  ///< A tree of additions in float32, or in float64 for float64 inputs.
  kahan,     ///< A tree in float64 that also carries the error of every product and addition.
};

constexpr std::string_view to_string(Method method) {
  return method == Method::pairwise ? "pairwise" : "kahan";
}

struct ReduceOptions {
  Method method = Method::kahan;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;  ///< For scratch memory, in place of current_allocator().
};

/// |value - the true result| <= bound. The bound is infinite if the value is not finite.
struct Bounded {
  double value = 0;
  double bound = 0;
};

/// Over all elements, rounded to the inputs' dtype. On a GPU these wait for the stream.
Bounded dot(const View& x, const View& y, const ReduceOptions& options = {});
Bounded sum(const View& x, const ReduceOptions& options = {});

/// Where results go: views of the inputs' shape without the reduced axis, or with size 1 there.
struct Results {
  View values;  ///< Of any of the four dtypes; the bound includes the rounding to it.
  View bounds;  ///< float64.
};

inline constexpr std::optional<int> all_axes = std::nullopt;

/// Along one axis, or all. On a GPU these are queued on the stream, and do not wait.
void dot_into(const Results& results, const View& x, const View& y, std::optional<int> axis,
              const ReduceOptions& options = {});
void sum_into(const Results& results, const View& x, std::optional<int> axis,
              const ReduceOptions& options = {});

}  // namespace strideguard
