#pragma once

#include <optional>
#include <vector>

#include "precision/sums/inputs.hpp"

namespace strideguard::detail {

/// How tensor cores add: they truncate, where other units round to nearest.
struct Truncation {
  int fraction_bits;
  std::int64_t chain;  ///< The most terms that they add before the sum moves to float32.
};

/// One way in which a right kernel may compute the sums.
struct Arithmetic {
  Summation summation;  ///< Its accumulator is set, and its products if the rule rounds them.
  TermRule rule{};
  std::optional<Truncation> truncation{};
  /// If it is set, the truncation costs little more than that rule's does on the same inputs.
  std::optional<TermRule> resembles{};

  /// Whether float8 sums stay in the tensor cores for longer than libraries leave them there.
  bool has_long_chains() const;
};

/// Each arithmetic that is right for these inputs, given what was stated. The first has exact
/// terms. Throws InvalidArgument for a summation that cannot be.
std::vector<Arithmetic> right_arithmetics(const SumInputs& inputs, const Summation& stated);

/// A summation that is coarser than the stated one, and the sentences that name it as a cause.
struct Coarser {
  Summation summation;
  std::string cause;
};

/// What kernels commonly do, and their authors may not know of. The finest comes first.
std::vector<Coarser> coarser_summations(const SumInputs& inputs, const Summation& stated);

/// What to tell a user whose result passes by this arithmetic alone. It is empty for most.
std::string caveat_for(const Arithmetic& arithmetic, const Summation& stated);

}  // namespace strideguard::detail
