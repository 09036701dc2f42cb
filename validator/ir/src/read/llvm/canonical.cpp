#include "read/llvm/canonical.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>

namespace strideguard::ir {

void canonicalize(llvm::Function& kernel) {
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
