#include "read/llvm/touches.hpp"

#include <llvm/IR/DataLayout.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "read/llvm/inline_ptx.hpp"

// The touches of LLVM's own instructions. inline_ptx.cpp has those of inline PTX.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;

/// Notes the addresses that go into a function whose accesses are not known.
void add_call(llvm::CallBase& call, Touches& touches) {
  const llvm::StringRef name = call.getCalledOperand()->getName();
  if (name.contains("prefetch") || llvm::isa<llvm::AssumeInst>(call)) return;
  for (llvm::Value* argument : call.args()) {
    if (!argument->getType()->isPtrOrPtrVectorTy()) continue;
    if (name.contains("bulk.tensor") && argument->getType()->getPointerAddressSpace() <= 1) {
      touches.tile_copies.push_back({.instruction = &call, .descriptor = argument});
    } else {
      touches.stray_addresses.emplace_back(argument);
    }
  }
}

void add_instruction(llvm::Instruction& instruction, Touches& touches) {
  using Kind = Access::Kind;
  const auto add = [&](Kind kind, unsigned operand, llvm::MaybeAlign align) -> Touch& {
    llvm::Value* address = instruction.getOperand(operand);
    return touches.by_instruction[&instruction].emplace_back(
        Touch{.kind = kind,
              .address = address,
              .align = static_cast<std::int64_t>(align.valueOrOne().value()),
              .is_shared = is_shared_pointer(*address)});
  };
  const auto size_of = [&](const llvm::Value* value) {
    const llvm::TypeSize size = instruction.getDataLayout().getTypeStoreSize(value->getType());
    return static_cast<std::int64_t>(size.getKnownMinValue());
  };
  if (const auto* load = dyn_cast<llvm::LoadInst>(&instruction)) {
    add(Kind::load, 0, load->getAlign()).width = size_of(load);
  } else if (auto* store = dyn_cast<llvm::StoreInst>(&instruction)) {
    Touch& touch = add(store->isAtomic() ? Kind::atomic : Kind::store, 1, store->getAlign());
    touch.width = size_of(store->getValueOperand());
    touch.stored.emplace_back(store->getValueOperand());
  } else if (const auto* update = dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    add(Kind::atomic, 0, update->getAlign()).width = size_of(update);
  } else if (const auto* swap = dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    add(Kind::atomic, 0, swap->getAlign()).width = size_of(swap->getNewValOperand());
  } else if (const auto* block = dyn_cast<llvm::MemIntrinsic>(&instruction)) {
    const auto* length = dyn_cast<llvm::ConstantInt>(block->getLength());
    const auto set_length = [&](Touch& touch) {
      if (length != nullptr && length->getValue().isIntN(32) && !length->isZero()) {
        touch.width = static_cast<std::int64_t>(length->getZExtValue());
      } else {
        touch.length = block->getLength();
      }
    };
    if (const auto* copy = dyn_cast<llvm::MemTransferInst>(block)) {
      set_length(add(Kind::load, 1, copy->getSourceAlign()));
    }
    set_length(add(Kind::store, 0, block->getDestAlign()));
  } else if (auto* call = dyn_cast<llvm::CallBase>(&instruction)) {
    add_call(*call, touches);
  }
}

}  // namespace

Touches find_touches(llvm::Function& kernel) {
  Touches touches;
  std::vector<llvm::CallBase*> ptx;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (auto* call = dyn_cast<llvm::CallBase>(&instruction); call && call->isInlineAsm()) {
      ptx.push_back(call);
    } else {
      add_instruction(instruction, touches);
    }
  }
  lift_inline_ptx(ptx, touches);
  return touches;
}

bool is_shared_pointer(const llvm::Value& value) {
  constexpr unsigned shared_space = 3;
  return value.getType()->isPointerTy() &&
         value.getType()->getPointerAddressSpace() == shared_space;
}

bool is_triton(const llvm::Function& kernel) {
  return kernel.getParent()->getSourceFileName() == "LLVMDialectModule";
}

}  // namespace strideguard::ir
