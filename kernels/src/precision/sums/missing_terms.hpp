#pragma once

#include "precision/sums/judge.hpp"

// Finds terms that a kernel left out or added twice. If terms a to b are missing from many sums,
// each sum's error is minus its own total of those terms. No rounding error follows terms so.

namespace strideguard::detail {

/// Whether a sample of all the sums shows such terms. It sees them under a drift that hides them
/// from every limit.
bool misses_terms(const Evidence& evidence, const Arithmetic& arithmetic,
                  const RoundingModel& model);

/// The sentence that names such terms in these wrong sums, or nothing.
std::string missing_terms_cause(const Evidence& evidence, const Arithmetic& arithmetic,
                                std::span<const std::int64_t> positions);

}  // namespace strideguard::detail
