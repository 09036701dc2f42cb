#include "read/llvm/canonical.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>

namespace strideguard::ir {
namespace {

using namespace llvm::PatternMatch;  // NOLINT(google-build-using-namespace)

/// The c of `c + (c > 0 ? -1 : 0)`, which counts down and stays at 0, or else null.
llvm::Value* counted_down(llvm::Value& value) {
  llvm::Value* count = nullptr;
  const auto is_positive = m_SpecificICmp(llvm::CmpInst::ICMP_SGT, m_Deferred(count), m_Zero());
  return value.getType()->isIntegerTy(64) &&
                 match(&value, m_Add(m_Value(count), m_Select(is_positive, m_AllOnes(), m_Zero())))
             ? count
             : nullptr;
}

/// Whether all that the kernel ever asks of a count is if it is positive.
bool only_its_sign_is_used(llvm::Value& count) {
  constexpr std::size_t max_values = 64;
  llvm::SmallSetVector<llvm::Value*, 16> values;
  values.insert(&count);
  for (std::size_t next = 0; next < values.size(); ++next) {
    llvm::Value* value = values[next];
    for (llvm::User* user : value->users()) {
      if (llvm::isa<llvm::PHINode>(user) || counted_down(*user) == value) {
        values.insert(user);
      } else if (!match(user,
                        m_SpecificICmp(llvm::CmpInst::ICMP_SGT, m_Specific(value), m_Zero())) &&
                 !match(user,
                        m_SpecificICmp(llvm::CmpInst::ICMP_SLT, m_Specific(value), m_One()))) {
        return false;
      }
    }
    if (values.size() > max_values) return false;
  }
  return true;
}

/// Numba's `range` counts its trips down, and stays at 0. Where it makes no difference, this lets
/// the count go on below, so that it moves by a fixed step.
void straighten_countdowns(llvm::Function& kernel) {
  std::vector<llvm::Instruction*> steps;
  for (llvm::Instruction& each : llvm::instructions(kernel)) {
    if (counted_down(each) != nullptr && only_its_sign_is_used(each)) steps.push_back(&each);
  }
  for (llvm::Instruction* step : steps)
    step->setOperand(1, llvm::Constant::getAllOnesValue(step->getType()));
}

}  // namespace

void canonicalize(llvm::Function& kernel) {
  straighten_countdowns(kernel);
  llvm::SmallVector<llvm::WeakTrackingVH> unused;
  const llvm::SimplifyQuery query(kernel.getDataLayout());
  for (llvm::Instruction& each : llvm::instructions(kernel)) {
    if (each.use_empty() && !llvm::isa<llvm::LoadInst>(each)) unused.emplace_back(&each);
    auto* bit_or = llvm::dyn_cast<llvm::PossiblyDisjointInst>(&each);
    if (bit_or != nullptr &&
        llvm::haveNoCommonBitsSet(each.getOperand(0), each.getOperand(1), query))
      bit_or->setIsDisjoint(true);
    // A load can fault whether or not its value is used.
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&each)) load->setVolatile(true);
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(unused);
  for (llvm::BasicBlock& block : llvm::make_early_inc_range(kernel))
    llvm::MergeBlockIntoPredecessor(&block);
  llvm::DominatorTree tree(kernel);
  llvm::LoopInfo loops(tree);
  for (llvm::Loop* loop : std::vector(loops.begin(), loops.end()))
    llvm::simplifyLoop(loop, &tree, &loops, nullptr, nullptr, nullptr, /*PreserveLCSSA=*/false);
}

}  // namespace strideguard::ir
