#include "read/llvm/dependences.hpp"

#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>

#include <algorithm>
#include <set>

// The slice is a worklist of pairs of an instruction and a byte of its result. A bitcast or a
// shuffle passes on one byte, while arithmetic needs the whole lane: byte 5 of a sum of two vectors
// of floats depends on bytes 4..7 of both. The slice gives up after 200,000 steps.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::isa;

class Tracer {
 public:
  Tracer(const llvm::Function& kernel, const Memory& memory, const Translator& translator,
         const AccessesOf& accesses)
      : layout_(kernel.getDataLayout()),
        memory_(memory),
        translator_(translator),
        accesses_(accesses) {}

  /// Records the dependences of one store. False if its value depends on more than loads,
  /// parameters and constants, or cannot be traced.
  bool trace(const llvm::Instruction& instruction, const Touch& store) {
    constexpr std::int64_t widest = 64;
    if (store.kind == Access::Kind::atomic || store.length != nullptr || store.width > widest)
      return false;
    for (std::int64_t byte = 0; byte < store.width; ++byte) {
      store_ = &store;
      stored_byte_ = byte;
      seen_.clear();
      if (isa<llvm::MemTransferInst>(instruction)) {
        if (!note(memory_.touches(instruction)[0], byte)) return false;
      } else if (const auto* fill = dyn_cast<llvm::MemSetInst>(&instruction)) {
        want(fill->getValue(), 0);
      } else if (store.stored.empty()) {
        return false;
      } else {
        const std::int64_t part = std::max<std::int64_t>(store.width / std::ssize(store.stored), 1);
        want(store.stored[byte / part], byte % part);
      }
      while (!waiting_.empty()) {
        const auto [source, its_byte] = waiting_.pop_back_val();
        if (++steps_ > max_steps || !follow(*source, its_byte)) return false;
      }
    }
    return true;
  }

  std::vector<Dependence> found() const { return {found_.begin(), found_.end()}; }

 private:
  static constexpr int max_steps = 200'000;

  std::int64_t size_of(llvm::Type* type) const {
    return type->isSized()
               ? static_cast<std::int64_t>(layout_.getTypeStoreSize(type).getKnownMinValue())
               : 0;
  }
  std::int64_t lane_size(const llvm::Value& source) const {
    return std::max<std::int64_t>(size_of(source.getType()->getScalarType()), 1);
  }

  void want(const llvm::Value* source, std::int64_t byte) {
    const auto* instruction = dyn_cast<llvm::Instruction>(source);
    if (instruction != nullptr && seen_.insert({instruction, byte}).second)
      waiting_.emplace_back(instruction, byte);
  }
  void want_lane(const llvm::Value* source, std::int64_t lane) {
    const std::int64_t size = lane_size(*source);
    const std::int64_t begin = source->getType()->isVectorTy() ? lane * size : 0;
    for (std::int64_t byte = 0; byte < size; ++byte) want(source, begin + byte);
  }

  bool note(const Touch& load, std::int64_t byte) {
    const auto loads = accesses_.find(&load);
    if (loads == accesses_.end() || load.kind != Access::Kind::load) return false;
    for (const std::size_t store : accesses_.at(store_)) {
      for (const std::size_t each : loads->second)
        found_.insert({store, stored_byte_, each, std::min(byte, load.width - 1)});
    }
    return true;
  }

  bool follow(const llvm::Instruction& source, std::int64_t byte) {
    if (const std::span<const Touch> touches = memory_.touches(source); !touches.empty()) {
      return touches.size() == 1 && touches[0].gives_result && note(touches[0], byte);
    }
    const std::int64_t lane = byte / lane_size(source);
    if (isa<llvm::BitCastInst, llvm::FreezeInst>(source)) {
      want(source.getOperand(0), byte);
    } else if (const auto* member = dyn_cast<llvm::ExtractValueInst>(&source)) {
      want(member->getAggregateOperand(),
           member->getIndices()[0] * size_of(source.getType()) + byte);
    } else if (isa<llvm::ExtractElementInst, llvm::InsertElementInst, llvm::ShuffleVectorInst>(
                   source)) {
      return follow_lane(source, lane, byte % lane_size(source));
    } else if (const auto* merge = dyn_cast<llvm::PHINode>(&source)) {
      return follow_merge(*merge, byte);
    } else {
      if (const auto* call = dyn_cast<llvm::CallBase>(&source);
          call != nullptr && !is_arithmetic(*call))
        return false;
      for (const llvm::Value* operand : source.operands()) want_lane(operand, lane);
    }
    return true;
  }

  bool is_arithmetic(const llvm::CallBase& call) const {
    if (call.isInlineAsm()) return memory_.is_local_ptx(call);
    const llvm::Function* callee = call.getCalledFunction();
    if (callee == nullptr) return false;
    const llvm::StringRef name = callee->getName();
    if (name.starts_with("__nv")) return true;  // libdevice
    return callee->isIntrinsic() && callee->doesNotAccessMemory() && !callee->isConvergent() &&
           !name.contains(".sreg.") && !name.contains("mma") && !name.contains(".reduce.");
  }

  bool follow_lane(const llvm::Instruction& source, std::int64_t lane, std::int64_t byte) {
    const std::int64_t size = lane_size(source);
    const llvm::Value* vector = source.getOperand(0);
    if (const auto* shuffle = dyn_cast<llvm::ShuffleVectorInst>(&source)) {
      const std::int64_t lanes =
          llvm::cast<llvm::VectorType>(vector->getType())->getElementCount().getKnownMinValue();
      const llvm::ArrayRef<int> mask = shuffle->getShuffleMask();
      const int chosen = lane < std::ssize(mask) ? mask[lane] : -1;
      if (chosen >= 0)
        want(source.getOperand(chosen < lanes ? 0 : 1), chosen % lanes * size + byte);
      return true;
    }
    const auto* index = dyn_cast<llvm::ConstantInt>(source.getOperand(source.getNumOperands() - 1));
    if (index == nullptr) return false;
    const auto chosen = static_cast<std::int64_t>(index->getLimitedValue(max_steps));
    if (isa<llvm::ExtractElementInst>(source)) {
      want(vector, chosen * size + byte);
    } else if (chosen == lane) {
      want(source.getOperand(1), byte);
    } else {
      want(vector, lane * size + byte);
    }
    return true;
  }

  /// Follows a phi, which depends on its values and on the branches that choose among them.
  bool follow_merge(const llvm::PHINode& merge, std::int64_t byte) {
    if (translator_.loops().isLoopHeader(merge.getParent())) return false;
    const llvm::DominatorTree& tree = translator_.dominators();
    const llvm::DomTreeNode* fork = tree.getNode(merge.getParent())->getIDom();
    for (const llvm::Use& incoming : merge.incoming_values()) {
      want(incoming, byte);
      for (const llvm::DomTreeNode* node = tree.getNode(merge.getIncomingBlock(incoming));
           node != nullptr; node = node->getIDom()) {
        const llvm::Instruction* jump = node->getBlock()->getTerminator();
        if (jump->getNumSuccessors() > 1) want_lane(jump->getOperand(0), 0);
        if (node == fork) break;
      }
    }
    return true;
  }

  using Byte = std::pair<const llvm::Instruction*, std::int64_t>;

  const llvm::DataLayout& layout_;
  const Memory& memory_;
  const Translator& translator_;
  const AccessesOf& accesses_;
  const Touch* store_ = nullptr;
  std::int64_t stored_byte_ = 0;
  llvm::DenseSet<Byte> seen_;
  llvm::SmallVector<Byte> waiting_;
  std::set<Dependence> found_;
  int steps_ = 0;
};

}  // namespace

std::optional<std::vector<Dependence>> find_dependences(const llvm::Function& kernel,
                                                        const Memory& memory,
                                                        const Translator& translator,
                                                        const AccessesOf& accesses) {
  Tracer tracer(kernel, memory, translator, accesses);
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    for (const Touch& touch : memory.touches(instruction)) {
      if (touch.kind != Access::Kind::load && accesses.contains(&touch) &&
          !tracer.trace(instruction, touch)) {
        return std::nullopt;
      }
    }
  }
  return tracer.found();
}

}  // namespace strideguard::ir
