#pragma once

#include "precision/sums/judge.hpp"

namespace strideguard::detail {

/// The statistical limit assumes that the rounding errors of a sum are independent. They are not
/// for some inputs, such as many equal terms. This adds some sums, the `suspect` among them, in
/// several right orders. It returns how much wider the limit must be to pass those, or 1.
double widening_by_controls(const Evidence& evidence, const Arithmetic& arithmetic,
                            const RoundingModel& model, std::int64_t suspect);

}  // namespace strideguard::detail
