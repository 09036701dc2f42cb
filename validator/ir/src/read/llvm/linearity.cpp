#include "read/llvm/linearity.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

// The linear steps, and the other spellings that LLVM gives them: `x ^ -1` for `-1 - x`, and a mask
// or a pair of shifts for a cast to 32 bits and back.

namespace strideguard::ir {
namespace {

/// Whether an instruction's result is linear in one operand while the others stay as they are.
bool is_linear_in(const llvm::Use& use) {
  namespace pattern = llvm::PatternMatch;
  using llvm::Instruction;
  const auto* user = llvm::cast<Instruction>(use.getUser());
  const llvm::APInt* left = nullptr;
  const llvm::APInt* right = nullptr;
  switch (user->getOpcode()) {
    case Instruction::Add:
    case Instruction::Sub:
    case Instruction::Mul:
    case Instruction::SExt:
    case Instruction::ZExt:
      return true;
    case Instruction::Trunc:
      return user->getType()->getScalarSizeInBits() >= 32;
    case Instruction::Or:
      return llvm::cast<llvm::PossiblyDisjointInst>(user)->isDisjoint();
    case Instruction::Shl:
      return use.getOperandNo() == 0;
    case Instruction::Xor:
      return match(user->getOperand(1), pattern::m_AllOnes());
    case Instruction::And:
      return match(user->getOperand(1), pattern::m_SpecificInt(0xFFFF'FFFF));
    case Instruction::AShr:
      return match(user, pattern::m_AShr(pattern::m_Shl(pattern::m_Value(), pattern::m_APInt(left)),
                                         pattern::m_APInt(right))) &&
             left->uge(*right) && left->ule(user->getType()->getScalarSizeInBits() - 32);
    default:
      return is_passed_on(use) ||
             match(user, pattern::m_Intrinsic<llvm::Intrinsic::vector_reduce_add>());
  }
}

/// Whether a use is part of an address or of an assumption, which ends the slice.
bool ends_slice(const llvm::User& user) {
  if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&user)) return call->isInlineAsm();
  return llvm::isa<llvm::GetElementPtrInst>(user) ||
         (llvm::isa<llvm::ICmpInst>(user) && !user.use_empty() &&
          llvm::all_of(user.users(), llvm::IsaPred<llvm::AssumeInst>));
}

}  // namespace

bool reaches_only_addresses(const llvm::Argument& parameter, const Memory& memory) {
  llvm::SetVector<const llvm::Value*> derived;
  derived.insert(&parameter);
  for (std::size_t next = 0; next < derived.size(); ++next) {
    if (memory.is_sunk(*derived[next])) return false;
    for (const llvm::Use& use : derived[next]->uses()) {
      if (ends_slice(*use.getUser())) continue;
      if (!is_linear_in(use)) return false;
      derived.insert(use.getUser());
    }
  }
  return llvm::none_of(derived, [&](const llvm::Value* each) {
    const auto* product = llvm::dyn_cast<llvm::MulOperator>(each);
    return product != nullptr && derived.contains(product->getOperand(0)) &&
           derived.contains(product->getOperand(1));
  });
}

}  // namespace strideguard::ir
