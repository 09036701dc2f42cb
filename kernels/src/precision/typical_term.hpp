#pragma once

#include "reduce/problem.hpp"

namespace strideguard::detail {

/// The median of the nonzero |term|, each as a share of its sum's Σ|term|. Pooling the sums keeps a
/// short one from looking skewed by chance. For a reduction on the host whose values hold each
/// Σ|term| as float64; a large one is sampled.
double typical_share(const Reduction& magnitudes);

}  // namespace strideguard::detail
