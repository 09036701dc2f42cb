#pragma once

#include <llvm/IR/IRBuilder.h>

#include <strideguard/ir/expression.hpp>

#include "read/ptx/syntax.hpp"

// PTX's integer arithmetic as LLVM's, for inline PTX and for whole kernels alike. Addresses and
// conditions need only these instructions to be exact.
//
// For example, `mad.wide.s32 d, a, 4, c` becomes `sext(a) * 4 + c` in 64 bits.

namespace strideguard::ir {

/// The width of a type such as "s32" or "pred", or 0 unless it starts with one of the `letters`.
unsigned bits_of_ptx_type(llvm::StringRef type, llvm::StringRef letters = "bsu");

class PtxArithmetic {
 public:
  llvm::IRBuilder<>& builder() { return builder_; }

  /// The value of an operand, if it is an integer of this width or else a pointer of 64 bits.
  virtual llvm::Value* read(const PtxOperand& operand, unsigned bits) = 0;
  /// The result of an instruction of integer arithmetic. Null for any other instruction.
  llvm::Value* compute(const PtxStatement& instruction);
  /// A new value about which nothing is known.
  llvm::Value* unknown(unsigned bits);

 protected:
  explicit PtxArithmetic(llvm::LLVMContext& context) : builder_(context) {}
  ~PtxArithmetic() = default;

  /// The value of a special register such as %tid.x, or null if it is not followed.
  llvm::Value* special(llvm::StringRef name);

 private:
  llvm::Value* integer(const PtxOperand& operand, unsigned bits);
  llvm::Value* sum(llvm::Value* left, llvm::Value* right);
  llvm::Value* product(const PtxStatement& instruction, unsigned bits, bool is_signed);
  llvm::Value* comparison(const PtxStatement& instruction, unsigned bits, bool is_signed);
  llvm::Value* binary(const PtxStatement& instruction, unsigned bits, bool is_signed);
  llvm::Value* shift(const PtxStatement& instruction, unsigned bits, bool is_signed);
  llvm::Value* bit_field(const PtxStatement& instruction, unsigned bits, bool is_signed);
  llvm::Value* unary(const PtxStatement& instruction, unsigned bits, bool is_signed);

  llvm::IRBuilder<> builder_;
};

}  // namespace strideguard::ir
