#pragma once

#include <strideguard/reduce.hpp>

namespace strideguard::bench {

/// An `exact` dot_into(), as a GPU whose float64 is slow would run it.
void dot_in_float_pairs(const View& values, const View& x, const View& y, const ReducedAxes& axes,
                        const ReduceOptions& options);

}  // namespace strideguard::bench
