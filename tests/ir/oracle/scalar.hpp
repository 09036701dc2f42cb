#pragma once

#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Intrinsics.h>

#include <cstdint>
#include <span>
#include <stdexcept>

// What a register of the walker holds, and a machine's arithmetic on it.

namespace strideguard::oracle {

/// An integer of up to 64 bits, or an address.
struct Scalar {
  static constexpr int no_origin = -1;
  static constexpr int not_global = -2;  ///< Shared, local or constant memory.

  std::uint64_t bits = 0;  ///< Zero-extended.
  bool is_known = false;
  int origin = no_origin;  ///< Otherwise the pointer parameter that it was derived from.
};

/// Ends a walk, as for a division by zero.
class GiveUp : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline Scalar known(std::uint64_t bits, unsigned width = 64) {
  return {.bits = width >= 64 ? bits : bits & ((std::uint64_t{1} << width) - 1), .is_known = true};
}

inline std::int64_t sign_extended(std::uint64_t bits, unsigned width) {
  return static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width);
}

Scalar apply_binary(unsigned opcode, Scalar a, Scalar b, unsigned width);
Scalar compare(llvm::CmpInst::Predicate predicate, Scalar a, Scalar b, unsigned width);
/// Not known, unless it is one of the integer intrinsics that optimisers make.
Scalar apply_intrinsic(llvm::Intrinsic::ID id, std::span<const Scalar> operands, unsigned width);

}  // namespace strideguard::oracle
