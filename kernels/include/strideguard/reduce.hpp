#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string_view>

#include <strideguard/allocator.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

// sum(x * y) and sum(x) with a proven error bound, for float16, bfloat16, float32 and float64 views
// of any strides. x and y may differ in dtype, and broadcast as in NumPy. They run where the views
// live. docs/error-bounds.md derives the bounds. Each throws a Refusal for views it cannot take.

namespace strideguard {

enum class Method : std::uint8_t {
  pairwise,  ///< A tree of additions in float32, or in float64 for float64 inputs.
  kahan,     ///< A tree in float64 that also carries the error of every product and addition.
  exact,     ///< The true value, rounded once: the same bits for every layout and machine.
};

constexpr std::string_view to_string(Method method) {
  return method == Method::pairwise ? "pairwise" : method == Method::kahan ? "kahan" : "exact";
}

struct ReduceOptions {
  Method method = Method::exact;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;  ///< For scratch memory, in place of current_allocator().
  /// What dot() and sum() round to, in place of the inputs' promoted dtype.
  std::optional<Dtype> dtype{};
  int threads = 0;  ///< The most that the host uses; 0 for every core that this thread may run on.
  /// One int64 beside the inputs, to which each output that takes `exact`'s second pass adds one.
  const View* second_passes = nullptr;
};

/// |value - the true result| <= bound. The bound is infinite if the value is not finite.
struct Bounded {
  double value = 0;
  double bound = 0;
};

/// Over all elements. On a GPU these wait for the stream.
Bounded dot(const View& x, const View& y, const ReduceOptions& options = {});
Bounded sum(const View& x, const ReduceOptions& options = {});

inline constexpr std::optional<int> all_axes = std::nullopt;

/// The axes to sum over: `1`, `{0, -1}`, a vector of them, or `all_axes`.
struct ReducedAxes {
  ReducedAxes() = default;
  ReducedAxes(std::nullopt_t) {}
  template <std::convertible_to<std::int64_t> Integer>
  ReducedAxes(const Integer& axis) : listed(Dims{static_cast<std::int64_t>(axis)}) {}
  template <std::convertible_to<std::int64_t> Integer>
  ReducedAxes(const std::optional<Integer>& axis) {
    if (axis) *this = *axis;
  }
  ReducedAxes(std::initializer_list<AnyInteger> axes) : listed(Dims(axes)) {}
  /// An empty range sums over nothing, and so rounds each term.
  template <std::ranges::input_range Range>
  ReducedAxes(const Range& axes) : listed(Dims(axes)) {}

  std::optional<Dims> listed{};  ///< Nothing for all of them.
};

/// Where results go: views of the inputs' shape without the reduced axes, or with size 1 there.
struct Results {
  View values;  ///< Of any of the four dtypes; the bound includes the rounding to it.
  /// float64. If it is left out, no bounds are stored.
  View bounds{static_cast<double*>(nullptr), {0}, Device::host()};
};

/// On a GPU these are queued on the stream, and do not wait.
void dot_into(const Results& results, const View& x, const View& y, const ReducedAxes& axes,
              const ReduceOptions& options = {});
void sum_into(const Results& results, const View& x, const ReducedAxes& axes,
              const ReduceOptions& options = {});

namespace detail {

inline constexpr DtypeSet reducible_dtypes{Dtype::float16, Dtype::bfloat16, Dtype::float32,
                                           Dtype::float64};

/// Throws InvalidArgument unless it is one of those.
Dtype require_reducible(Dtype dtype);

}  // namespace detail
}  // namespace strideguard
