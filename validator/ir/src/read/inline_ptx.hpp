#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <strideguard/ir/summary.hpp>

// Finds the memory accesses in a piece of inline PTX. Triton writes most loads and stores as inline
// assembly, which to LLVM is only a string.
//
// The method is lexical pattern matching, one statement at a time. For example,
//   @$5 ld.global.v4.b32 { $0, $1, $2, $3 }, [ $4 + 0 ];
// is a load of 4 * 32 bits, or 16 bytes, from the address in operand 4, if operand 5 is true.

namespace strideguard::ir {

/// One access in the text. Operands go by their number there, so $0 is the first output if there is
/// any.
struct PtxAccess {
  Access::Kind kind = Access::Kind::load;
  std::int64_t width = 0;
  unsigned address = 0;
  std::int64_t displacement = 0;
  std::optional<unsigned> predicate{};
  bool is_negated = false;
  std::optional<unsigned> source_size{};  ///< The operand with the bytes that a cp.async reads.
  bool has_hidden_predicate = false;      ///< A branch, or a predicate that the text computes.
  bool is_copy = false;                   ///< It is a cp.async to shared memory.
  std::vector<unsigned> stored{};
};

struct Ptx {
  std::vector<PtxAccess> accesses;
  /// The operands that are mentioned anywhere but in those accesses' addresses and in prefetches.
  std::vector<unsigned> other_operands;
  /// Whether, besides those accesses, the text only does arithmetic on its own operands.
  bool is_local = true;
};

Ptx parse_ptx(std::string_view text);

}  // namespace strideguard::ir
