#include <llvm/IR/CFG.h>

#include "limits.hpp"
#include "read/llvm/translator.hpp"

// The part of the Translator that finds the path condition of a basic block, and the value of a phi
// where branches meet. A summary has no control flow, so both must become expressions.
//
// The method is if-conversion along the dominator tree, as in gated single assignment. A block is
// reached if its dominator is reached and some edge on the way from there is taken. A phi becomes a
// select on those edges. Every loop is taken to end.
//
// For example, in `j = 0; if (i < 100) { j = i; x[i] = 1; }`, the store has the path condition
// `i < 100`. After the branch the condition is true again, and j is `select(i < 100, i, 0)`.

namespace strideguard::ir {

/// A block's anchor: its nearest dominator that is not inside a loop which the block is outside.
Translator::Block Translator::anchor(Block block) const {
  for (const llvm::DomTreeNode* node = tree_.getNode(block)->getIDom();; node = node->getIDom()) {
    const llvm::Loop* loop = loops_.getLoopFor(node->getBlock());
    if (loop == nullptr || loop->contains(block)) return node->getBlock();
  }
}

/// The condition under which a thread at `from` gets to `to`, where `from` is on the chain of
/// anchors above `to`. Outer conditions come first, which PathCondition relies on.
Id Translator::path(Block from, Block to) {
  std::vector<Block> chain;
  for (Block block = to; block != from && block != tree_.getRoot(); block = anchor(block))
    chain.push_back(block);
  Id result = built_.constant(1, 1);
  for (const Block block : llvm::reverse(chain)) {
    result = built_.both(result, entry(block));
    if (loops_.isLoopHeader(block)) {
      result =
          built_.both(result, built_.leaf(Op::runs, 1, loop_number(*loops_.getLoopFor(block))));
    }
    if (built_.depth(result) > limits::depth) result = built_.fresh(Op::unknown, 1);
  }
  return result;
}

/// Whether a thread that is at a block's anchor gets to the block, in the same iteration.
Id Translator::entry(Block block) {
  if (const auto found = entries_.find(block); found != entries_.end()) return found->second;
  if (depth_ >= limits::depth) return built_.fresh(Op::unknown, 1);
  const Block origin = anchor(block);
  // A block on every way out of a loop may still be passed over in some iterations.
  const llvm::Loop* loop = loops_.getLoopFor(origin);
  const bool may_be_skipped =
      loop != nullptr && post_tree_.dominates(block, loop->getHeader()) &&
      (loop->getLoopLatch() == nullptr || !tree_.dominates(block, loop->getLoopLatch()));
  Id result = built_.constant(1, post_tree_.dominates(block, origin) && !may_be_skipped);
  ++depth_;
  for (const Block before : llvm::predecessors(block)) {
    if (built_.constant_in(result) == -1) break;
    if (!tree_.isReachableFromEntry(before) || tree_.dominates(block, before)) continue;
    result = built_.binary(Op::bit_or, result, edge(origin, before, block));
  }
  --depth_;
  return entries_[block] = result;
}

/// Whether a thread that is at `origin` takes this edge.
Id Translator::edge(Block origin, Block from, Block to) {
  const llvm::Loop* left = nullptr;
  for (const llvm::Loop* loop = loops_.getLoopFor(from); loop != nullptr && !loop->contains(to);
       loop = loop->getParentLoop()) {
    left = loop;
  }
  if (left != nullptr) {
    const Id before = path(origin, anchor(left->getHeader()));
    const Id enters = built_.both(before, entry(left->getHeader()));
    const bool is_only_way = left->getExitingBlock() == from && left->getUniqueExitBlock() == to;
    return is_only_way ? enters : built_.both(enters, built_.fresh(Op::unknown, 1));
  }

  const llvm::Instruction* jump = from->getTerminator();
  Id taken = built_.constant(1, 1);
  if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(jump)) {
    if (branch->isConditional() && branch->getSuccessor(0) != branch->getSuccessor(1)) {
      taken = value(branch->getCondition(), from);
      if (branch->getSuccessor(0) != to) taken = built_.negation(taken);
    }
  } else if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(jump)) {
    const Id chooser = value(choice->getCondition(), from);
    taken = built_.constant(1, choice->getDefaultDest() == to);
    for (const auto& each : choice->cases()) {
      const Id matches = built_.binary(Op::equal, chooser, value(each.getCaseValue(), from));
      taken = built_.select(matches, built_.constant(1, each.getCaseSuccessor() == to), taken);
    }
  } else {
    taken = built_.fresh(Op::unknown, 1);
  }
  return built_.both(path(origin, from), taken);
}

Id Translator::from_merge(const llvm::PHINode& merge, unsigned lane) {
  const Block block = merge.getParent();
  std::optional<Id> result;
  for (const llvm::Use& incoming : merge.incoming_values()) {
    const Block before = merge.getIncomingBlock(incoming);
    if (!tree_.isReachableFromEntry(before) || llvm::isa<llvm::UndefValue>(incoming)) continue;
    const Id candidate = value(incoming, block, lane);
    result = !result || result == candidate
                 ? candidate
                 : built_.select(edge(anchor(block), before, block), candidate, *result);
  }
  return result ? *result : opaque(merge);
}

}  // namespace strideguard::ir
