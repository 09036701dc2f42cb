#pragma once

#include "precision/sums/judge.hpp"

namespace strideguard::detail {

/// Fills in the likely cause of a comparison that is not explained, and its alternative.
void find_cause(Comparison& comparison, const Evidence& evidence, const Arithmetic& arithmetic,
                const SumsOutcome& outcome, const Summation& stated);

}  // namespace strideguard::detail
