#pragma once

#include <strideguard/ir/summary.hpp>

#include "read/ptx/syntax.hpp"

// Says what an instruction of PTX does with memory, from its opcode alone. The method is a table of
// the families of instructions, and an instruction that is in none of them is not understood.
//
// For example, `st.global.v2.b64 [a], {x, y}` stores 2 * 64 bits, or 16 bytes, at its operand 0.
// `cp.async.bulk.shared::cta.global [s], [a], n, [b]` loads from its operand 1, and its operand 2
// has the number of bytes.

namespace strideguard::ir {

/// How an instruction reaches memory. Operands go by their places in the instruction.
struct PtxAccess {
  Access::Kind kind = Access::Kind::load;
  std::size_t address = 0;
  std::int64_t width = 0;             ///< In bytes, or 0 for a copy.
  std::optional<std::size_t> size{};  ///< The operand with the bytes of a copy.
  bool is_bulk = false;               ///< It is a copy that needs an alignment of 16 bytes.
  bool may_skip_bytes = false;        ///< A mask or a sink leaves some of its bytes alone.
};

/// The access that an instruction makes, if it is a load, a store, an atomic operation or a copy.
/// A copy through a TMA descriptor is none of these.
std::optional<PtxAccess> access_of(const PtxStatement& instruction);

/// Whether an address in the instruction may be in global memory.
bool may_reach_global(const PtxStatement& instruction);

/// Whether the instruction only hints at or orders accesses, as a prefetch or a fence does.
bool is_hint(const PtxStatement& instruction);

/// Whether the instruction exchanges registers with other threads.
bool is_collective(const PtxStatement& instruction);

/// Whether the instruction's results depend on its operands alone.
bool is_arithmetic(const PtxStatement& instruction);

/// Whether the instruction writes the registers of its first operand.
bool has_results(const PtxStatement& instruction);

}  // namespace strideguard::ir
