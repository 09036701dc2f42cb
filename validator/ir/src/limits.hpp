#pragma once

#include <cstddef>
#include <cstdint>

// The limits on the judge's work. Proofs and searches can take exponential time, and a launch waits
// for them, so each has a fixed budget (often called fuel). A budget counts steps and not time, so
// a verdict does not depend on the machine's speed.
//
// A proof that runs out of budget has failed, and a search has found nothing. For example, an
// access whose proof needs 40 case splits gets only 32, and is `undecided` unless a search finds
// evidence against it.

namespace strideguard::ir::limits {

inline constexpr int brackets = 200;  ///< Brackets open at once, which LLVM parses recursively.
inline constexpr int depth = 300;     ///< The depth of an expression, which is walked recursively.

inline constexpr std::size_t kernel_bytes = std::size_t{8} << 20;  ///< The PTX of one kernel.
inline constexpr std::size_t parameters = 4096;  ///< Its parameters, and also its structs' fields.
inline constexpr std::size_t parameter_bytes = 32768;  ///< One struct, which CUDA limits too.

inline constexpr int proof_steps = 48;   ///< The steps of the search for one bound.
inline constexpr int proof_depth = 6;    ///< The inequalities that one bound may combine.
inline constexpr int conditions = 2000;  ///< The parts of one path condition.
inline constexpr int cases = 32;         ///< The case splits in one proof.
inline constexpr int searches = 12;  ///< The accesses of one pointer that are searched for a fault.
inline constexpr std::size_t race_searches = 2;  ///< Its stores that are searched for a race.
inline constexpr std::size_t readings =
    256;  ///< The ways of taking unknown scalars for its strides.

/// How many times as large as the launches that suggest it a size range may go.
inline constexpr std::int64_t growth = 1 << 16;

inline constexpr int indirections = 8;  ///< Loads in a chain, each of which gives the next's index.
inline constexpr std::size_t meaning_nodes = 50000;  ///< What a kernel's meanings may add.
inline constexpr std::int64_t boxes = 1 << 22;  ///< The boxes of threads in one launch's replay.

}  // namespace strideguard::ir::limits
