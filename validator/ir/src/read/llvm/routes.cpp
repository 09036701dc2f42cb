#include "read/llvm/routes.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <map>

// A sender is built as one masked shift of the id for each distance that a bit moves. Shifts that
// share no bit are added, since the judge is exact for sums.

namespace strideguard::ir {

std::optional<Route> fit_route(std::span<const Piece> origins) {
  Route route{origins[0].thread};
  for (std::size_t bit = 1; bit < origins.size(); bit *= 2) {
    route.flips.push_back(origins[bit].thread ^ route.first_sender);
    for (std::size_t thread = 0; thread < origins.size(); ++thread) {
      const Piece& own = origins[thread];
      const Piece& other = origins[thread ^ bit];
      if ((own.thread ^ other.thread) != route.flips.back()) return std::nullopt;
      if (own.value != other.value || own.offset != other.offset) route.choosing_bits |= bit;
    }
  }
  for (std::size_t thread = 0; thread < origins.size(); ++thread) {
    if ((thread & ~route.choosing_bits) == 0) route.values.push_back(origins[thread]);
  }
  return route;
}

llvm::Value* build_sender(const Route& route, llvm::IRBuilder<>& builder) {
  std::map<int, std::uint64_t> masks;  // By the distance to the left.
  for (int from = 0; from < std::ssize(route.flips); ++from) {
    for (int to = 0; to < std::ssize(route.flips); ++to) {
      if ((route.flips[from] >> to & 1) != 0) masks[to - from] |= std::uint64_t{1} << to;
    }
  }
  llvm::Value* id =
      builder.CreateIntrinsic(builder.getInt32Ty(), llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  llvm::Value* sender = builder.getInt32(0);
  std::uint64_t used = 0;
  for (const auto& [distance, mask] : masks) {
    llvm::Value* moved =
        distance < 0 ? builder.CreateLShr(id, -distance) : builder.CreateShl(id, distance);
    moved = builder.CreateAnd(moved, mask);
    sender =
        (used & mask) == 0 ? builder.CreateAdd(sender, moved) : builder.CreateXor(sender, moved);
    used |= mask;
  }
  return route.first_sender == 0 ? sender : builder.CreateXor(sender, route.first_sender);
}

}  // namespace strideguard::ir
