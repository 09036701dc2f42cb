#include "read/llvm/linearity.hpp"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

// The linear steps, and the other spellings that LLVM gives them: `x ^ -1` for `-1 - x`, and a mask
// or a pair of shifts for a cast to 32 bits and back. The slice is one of lanes, since LLVM packs
// unrelated integers into a vector.

namespace strideguard::ir {
namespace {

/// Whether an instruction's result is linear in one operand while the others stay as they are.
bool is_linear_in(const llvm::Use& use) {
  namespace pattern = llvm::PatternMatch;
  using llvm::Instruction;
  const auto* user = llvm::cast<Instruction>(use.getUser());
  const llvm::APInt* left = nullptr;
  const llvm::APInt* right = nullptr;
  // A stride may be divided to count vectors. The proof of a layout sees to it that nothing is left
  // over.
  constexpr unsigned max_lanes = 16;
  const auto counts_vectors = [&] {
    return match(user->getOperand(1), pattern::m_APInt(right)) &&
           right->ule(llvm::Log2_32(max_lanes));
  };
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
    case Instruction::SDiv:
    case Instruction::UDiv:
      return match(user->getOperand(1), pattern::m_Power2(right)) && right->ule(max_lanes);
    case Instruction::LShr:
      return counts_vectors();
    case Instruction::AShr:
      return counts_vectors() ||
             (match(user,
                    pattern::m_AShr(pattern::m_Shl(pattern::m_Value(), pattern::m_APInt(left)),
                                    pattern::m_APInt(right))) &&
              left->uge(*right) && left->ule(user->getType()->getScalarSizeInBits() - 32));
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

/// One lane of a value. A scalar has only lane 0.
using Lane = std::pair<const llvm::Value*, unsigned>;

/// The lanes of an instruction's result that one lane of an operand goes into.
llvm::SmallVector<unsigned> lanes_reached(const llvm::Use& use, unsigned lane) {
  const llvm::User* user = use.getUser();
  const auto lanes_in = [](const llvm::Value* value) {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
    return vector != nullptr ? vector->getNumElements() : 1;
  };
  llvm::SmallVector<unsigned> lanes;
  if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(user)) {
    const auto source = static_cast<int>(use.getOperandNo() * lanes_in(use) + lane);
    for (unsigned each = 0; each < lanes_in(user); ++each) {
      if (shuffle->getMaskValue(each) == source) lanes.push_back(each);
    }
    return lanes;
  }
  const bool inserts = llvm::isa<llvm::InsertElementInst>(user);
  if (inserts || llvm::isa<llvm::ExtractElementInst>(user)) {
    if (const auto* index = llvm::dyn_cast<llvm::ConstantInt>(user->getOperand(inserts ? 2 : 1))) {
      if (use.getOperandNo() == 1) return {static_cast<unsigned>(index->getLimitedValue(~0U))};
      if (index->equalsInt(lane) != inserts) lanes.push_back(inserts ? lane : 0);
      return lanes;
    }
  } else if (lanes_in(use) == lanes_in(user) &&
             llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::CmpInst, llvm::SelectInst,
                       llvm::PHINode, llvm::FreezeInst>(user)) {
    return {lane};
  }
  return llvm::to_vector(llvm::seq(lanes_in(user)));
}

/// Whether a lane is in use. Where lanes need different operations, LLVM does each of those on the
/// whole vector, and a shuffle then leaves out the lanes that it does not need.
bool is_kept(const Lane& lane) {
  if (!llvm::isa<llvm::BinaryOperator>(lane.first) || !lane.first->getType()->isVectorTy())
    return true;
  return llvm::any_of(lane.first->uses(), [&](const llvm::Use& use) {
    return !lanes_reached(use, lane.second).empty();
  });
}

}  // namespace

bool reaches_only_addresses(const llvm::Argument& parameter, const Memory& memory) {
  llvm::SetVector<Lane> derived;
  derived.insert({&parameter, 0});
  for (std::size_t next = 0; next < derived.size(); ++next) {
    const auto [value, lane] = derived[next];
    if (memory.is_sunk(*value)) return false;
    for (const llvm::Use& use : value->uses()) {
      if (ends_slice(*use.getUser())) continue;
      for (const unsigned reached : lanes_reached(use, lane)) {
        if (!is_kept({use.getUser(), reached})) continue;
        if (!is_linear_in(use)) return false;
        derived.insert({use.getUser(), reached});
      }
    }
  }
  return llvm::none_of(derived, [&](const Lane& each) {
    const auto* product = llvm::dyn_cast<llvm::MulOperator>(each.first);
    return product != nullptr && derived.contains({product->getOperand(0), each.second}) &&
           derived.contains({product->getOperand(1), each.second});
  });
}

}  // namespace strideguard::ir
