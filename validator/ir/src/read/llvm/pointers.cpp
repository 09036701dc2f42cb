#include "read/llvm/pointers.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

#include "limits.hpp"
#include "read/llvm/fields.hpp"

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;
using llvm::isa;

/// The operands from which an instruction's result may take over a pointer.
llvm::ArrayRef<llvm::Use> bases_of(const llvm::Value& value) {
  const auto* instruction = dyn_cast<Instruction>(&value);
  if (instruction == nullptr || !value.getType()->isIntegerTy(64)) return {};
  const llvm::ArrayRef<llvm::Use> all(instruction->op_begin(), instruction->op_end());
  switch (instruction->getOpcode()) {
    case Instruction::Add:
    case Instruction::PHI:
      return all;
    case Instruction::Sub:
      return all.take_front();
    case Instruction::Select:
      return all.drop_front();
    default:
      return {};
  }
}

/// Marks the parameter that an address is based on, unless it has a likelier base.
void guess_base(const llvm::Value& address, std::vector<bool>& is_pointer) {
  llvm::SmallSetVector<const llvm::Value*, 16> parts;
  parts.insert(&address);
  std::vector<unsigned> parameters;
  for (std::size_t next = 0; next < parts.size() && next < limits::depth; ++next) {
    const auto* parameter = dyn_cast<llvm::Argument>(parts[next]);
    if (isa<llvm::PtrToIntInst, llvm::LoadInst>(parts[next]) ||
        (parameter && is_pointer[parameter->getArgNo()]))
      return;
    if (parameter != nullptr) parameters.push_back(parameter->getArgNo());
    for (const llvm::Use& base : bases_of(*parts[next])) parts.insert(base.get());
  }
  if (!parameters.empty()) is_pointer[std::ranges::min(parameters)] = true;
}

/// The parameters that a cast to a pointer gets whole, or as one of several alternatives.
void mark_cast(const llvm::Value& address, std::vector<bool>& is_pointer) {
  if (const auto* parameter = dyn_cast<llvm::Argument>(&address))
    is_pointer[parameter->getArgNo()] = true;
  if (!isa<llvm::SelectInst>(address)) return;
  for (const llvm::Use& base : bases_of(address)) {
    if (const auto* parameter = dyn_cast<llvm::Argument>(base.get()))
      is_pointer[parameter->getArgNo()] = true;
  }
}

class PointerRewriter {
 public:
  explicit PointerRewriter(llvm::Function& kernel)
      : kernel_(kernel), builder_(kernel.getContext()) {
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel)) {
      for (Instruction& each : *block) {
        if (!bases_of(each).empty()) candidates_.push_back(&each);
      }
    }
  }

  void rewrite() {
    find_addresses();
    std::erase_if(candidates_, [&](const Instruction* each) { return !addresses_.contains(each); });
    for (Instruction* each : candidates_) twins_[each] = twin_of(*each);
    for (Instruction* each : candidates_) {
      if (auto* merge = dyn_cast<llvm::PHINode>(each)) add_incoming(*merge);
    }
    for (Instruction* each : candidates_) {
      llvm::BasicBlock* block = each->getParent();
      builder_.SetInsertPoint(
          block, isa<llvm::PHINode>(each) ? block->getFirstInsertionPt() : each->getIterator());
      each->replaceAllUsesWith(builder_.CreatePtrToInt(twins_[each], each->getType()));
    }
    for (Instruction* each : candidates_) each->eraseFromParent();
    for (Instruction& each : llvm::make_early_inc_range(llvm::instructions(kernel_))) {
      if (llvm::Value* simpler = without_casts(each)) {
        each.replaceAllUsesWith(simpler);
        each.eraseFromParent();
      }
    }
  }

 private:
  bool is_address(const llvm::Value* value) const {
    return isa<llvm::PtrToIntInst>(value) || addresses_.contains(value);
  }

  /// Any set of addresses gives a kernel that means the same, so a few rounds will do.
  void find_addresses() {
    constexpr int max_rounds = 8;
    bool has_changed = true;
    for (int round = 0; round < max_rounds && std::exchange(has_changed, false); ++round) {
      for (const Instruction* each : candidates_) {
        const auto is_one = [&](const llvm::Use& use) { return is_address(use.get()); };
        const bool has_two =
            isa<llvm::BinaryOperator>(each) && llvm::all_of(each->operands(), is_one);
        has_changed |= llvm::any_of(bases_of(*each), is_one) && !has_two
                           ? addresses_.insert(each).second
                           : addresses_.erase(each);
      }
    }
  }

  llvm::Value* pointer_for(llvm::Value* value) {
    if (llvm::Value* twin = twins_.lookup(value)) return twin;
    auto* cast = dyn_cast<llvm::PtrToIntInst>(value);
    return cast != nullptr ? cast->getPointerOperand()
                           : builder_.CreateIntToPtr(value, builder_.getPtrTy());
  }

  llvm::Value* twin_of(Instruction& address) {
    builder_.SetInsertPoint(&address);
    if (isa<llvm::PHINode>(address)) return builder_.CreatePHI(builder_.getPtrTy(), 2);
    llvm::Value* first = address.getOperand(0);
    llvm::Value* second = address.getOperand(1);
    if (isa<llvm::SelectInst>(address)) {
      llvm::Value* if_true = pointer_for(second);
      return builder_.CreateSelect(first, if_true, pointer_for(address.getOperand(2)));
    }
    if (address.getOpcode() == Instruction::Sub) {
      second = builder_.CreateNeg(second);
    } else if (!is_address(first)) {
      std::swap(first, second);
    }
    return builder_.CreatePtrAdd(pointer_for(first), second);
  }

  void add_incoming(llvm::PHINode& merge) {
    auto* twin = llvm::cast<llvm::PHINode>(twins_[&merge]);
    for (llvm::BasicBlock* before : merge.blocks()) {
      builder_.SetInsertPoint(before->getTerminator());
      const int known = twin->getBasicBlockIndex(before);
      twin->addIncoming(known >= 0 ? twin->getIncomingValue(known)
                                   : pointer_for(merge.getIncomingValueForBlock(before)),
                        before);
    }
  }

  /// The distance of a pointer from the base that its steps start at.
  llvm::Value* offset_of(llvm::Value* pointer) {
    llvm::Value* offset = builder_.getInt64(0);
    while (auto* step = dyn_cast<llvm::GetElementPtrInst>(pointer)) {
      offset = builder_.CreateAdd(step->getOperand(1), offset);
      pointer = step->getPointerOperand();
    }
    return offset;
  }

  static llvm::Value* base_of(llvm::Value* pointer) {
    while (auto* step = dyn_cast<llvm::GetElementPtrInst>(pointer))
      pointer = step->getPointerOperand();
    return pointer;
  }

  /// The same instruction on pointers in place of their casts, or null if there is none.
  llvm::Value* without_casts(Instruction& instruction) {
    const auto uncast = [&](unsigned i) -> llvm::Value* {
      auto* cast = dyn_cast<llvm::PtrToIntInst>(instruction.getOperand(i));
      return cast != nullptr ? cast->getPointerOperand() : nullptr;
    };
    if (isa<llvm::IntToPtrInst>(instruction)) return uncast(0);
    auto* comparison = dyn_cast<llvm::ICmpInst>(&instruction);
    if ((comparison == nullptr && instruction.getOpcode() != Instruction::Sub) ||
        uncast(0) == nullptr)
      return nullptr;
    builder_.SetInsertPoint(&instruction);
    if (comparison == nullptr) {
      if (uncast(1) == nullptr || base_of(uncast(0)) != base_of(uncast(1))) return nullptr;
      llvm::Value* end = offset_of(uncast(0));
      return builder_.CreateSub(end, offset_of(uncast(1)));
    }
    const bool is_null = instruction.getOperand(1) == builder_.getInt64(0);
    llvm::Value* other = is_null ? llvm::ConstantPointerNull::get(builder_.getPtrTy()) : uncast(1);
    return other != nullptr ? builder_.CreateICmp(comparison->getPredicate(), uncast(0), other)
                            : nullptr;
  }

  llvm::Function& kernel_;
  llvm::IRBuilder<> builder_;
  std::vector<Instruction*> candidates_;  ///< Each comes after its operands, but for a phi's.
  llvm::DenseSet<const llvm::Value*> addresses_;
  llvm::DenseMap<const llvm::Value*, llvm::Value*> twins_;
};

}  // namespace

llvm::Function& recover_pointers(llvm::Function& kernel, std::vector<bool> is_pointer) {
  is_pointer.resize(kernel.arg_size());
  for (const auto step : {mark_cast, guess_base}) {
    for (const Instruction& each : llvm::instructions(kernel)) {
      if (isa<llvm::IntToPtrInst>(each)) step(*each.getOperand(0), is_pointer);
    }
  }
  std::vector<llvm::Type*> types = kernel.getFunctionType()->params();
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (is_pointer[i] && types[i]->isIntegerTy(64))
      types[i] = llvm::PointerType::getUnqual(kernel.getContext());
  }
  llvm::Function& typed = with_parameters(kernel, types);
  PointerRewriter(typed).rewrite();
  return typed;
}

}  // namespace strideguard::ir
