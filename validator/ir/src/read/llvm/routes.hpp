#pragma once

#include <llvm/IR/IRBuilder.h>

#include "read/llvm/shared_memory.hpp"

// Turns a table of where each thread gets a value into a formula in the bits of the thread's id.
//
// The method is to fit an affine map over GF(2): the senders of thread 0 and of each power of two
// fix the map, and the other threads check it. For example, the senders 0, 0, 1, 1 of four threads
// are `thread >> 1`. If they send the values a, b, a, b, then bit 0 chooses the value.

namespace strideguard::ir {

struct Route {
  std::int64_t first_sender = 0;      ///< The sender of thread 0.
  std::vector<std::int64_t> flips{};  ///< The bits of the sender that each bit of the id flips.
  std::uint64_t choosing_bits = 0;    ///< As in an Exchange.
  std::vector<Piece> values{};        ///< A lane for each setting of those bits.
};

/// The route that gives each thread its origin, if the senders fit one. The number of threads is
/// a power of two.
std::optional<Route> fit_route(std::span<const Piece> origins);

/// Adds the instructions that work out the sender of the thread that runs them.
llvm::Value* build_sender(const Route& route, llvm::IRBuilder<>& builder);

}  // namespace strideguard::ir
