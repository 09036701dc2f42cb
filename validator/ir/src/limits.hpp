#pragma once

#include <cstddef>

// Past any of these the answer is `undecided`, never a guess.

namespace strideguard::ir::limits {

inline constexpr int brackets = 200;  ///< Open at once in the text, which LLVM parses recursively.
inline constexpr int depth = 300;     ///< Of an expression, which the judge walks recursively.

inline constexpr int proof_steps = 48;   ///< For one bound.
inline constexpr int proof_depth = 6;    ///< The facts that one bound may combine.
inline constexpr int conditions = 2000;  ///< In one guard.
inline constexpr int cases = 32;         ///< That one access may be split into.
inline constexpr int searches = 12;  ///< The accesses of one pointer that are searched for a fault.
inline constexpr std::size_t race_searches = 2;  ///< Likewise, of its stores for a race.

}  // namespace strideguard::ir::limits
