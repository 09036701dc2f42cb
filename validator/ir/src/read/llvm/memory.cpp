#include "read/llvm/memory.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/DataLayout.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <algorithm>

#include <strideguard/ir/judge.hpp>

// Lists the instructions that count as accesses, and the uses of a pointer that are no escape.
// Comparisons and prefetches are none, and nor is a test of alignment: `address & 15` looks only at
// bits below known_alignment, whereas `address >> 4` lets the pointer escape.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::isa;
using Kind = Access::Kind;

/// Whether an instruction only passes values on, so that its result may be one of its operands.
bool passes_on(const llvm::User& user) {
  return isa<llvm::PHINode, llvm::SelectInst, llvm::FreezeInst, llvm::InsertElementInst,
             llvm::ExtractElementInst, llvm::ShuffleVectorInst>(user);
}

unsigned output_count(const llvm::CallBase& call) {
  const llvm::Type& type = *call.getType();
  return type.isVoidTy() ? 0 : type.isStructTy() ? type.getStructNumElements() : 1;
}

}  // namespace

Memory::Memory(llvm::Function& kernel) {
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) add_touches(instruction);
  for (const llvm::Argument& parameter : kernel.args()) {
    if (parameter.getType()->isPointerTy() && !parameter.hasByValAttr()) follow(parameter);
  }
}

std::span<const Touch> Memory::touches(const llvm::Value& instruction) const {
  const auto found = touches_.find(&instruction);
  return found == touches_.end() ? std::span<const Touch>{} : found->second;
}

bool Memory::is_local_ptx(const llvm::CallBase& call) const {
  const auto* text = dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
  return text != nullptr && parsed_.at(text).is_local;
}

void Memory::add_touches(llvm::Instruction& instruction) {
  const auto add = [&](Kind kind, unsigned address, llvm::MaybeAlign align) -> Touch& {
    return touches_[&instruction].emplace_back(
        Touch{.kind = kind,
              .address = &instruction.getOperandUse(address),
              .align = static_cast<std::int64_t>(align.valueOrOne().value())});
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
    touch.stored = {store->getValueOperand()};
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
    if (const auto* text = dyn_cast<llvm::InlineAsm>(call->getCalledOperand()))
      add_ptx(*call, *text);
  }
}

void Memory::add_ptx(llvm::CallBase& call, const llvm::InlineAsm& text) {
  const auto [entry, is_new] = parsed_.try_emplace(&text);
  if (is_new) entry->second = parse_ptx(text.getAsmString());
  const unsigned outputs = output_count(call);
  const auto input = [&](std::optional<unsigned> operand) -> llvm::Value* {
    const bool is_input = operand && *operand >= outputs && *operand - outputs < call.arg_size();
    return is_input ? call.getArgOperand(*operand - outputs) : nullptr;
  };
  for (const PtxAccess& access : entry->second.accesses) {
    if (input(access.address) == nullptr) continue;
    Touch touch{.kind = access.kind,
                .address = &call.getArgOperandUse(access.address - outputs),
                .displacement = access.displacement,
                .width = access.width,
                .align = access.width,
                .predicate = input(access.predicate),
                .is_negated = access.is_negated,
                .source_size = input(access.source_size)};
    touch.has_hidden_predicate = access.has_hidden_predicate ||
                                 (access.predicate && touch.predicate == nullptr) ||
                                 (access.source_size && touch.source_size == nullptr);
    for (const unsigned operand : access.stored) touch.stored.push_back(input(operand));
    if (llvm::is_contained(touch.stored, nullptr)) touch.stored.clear();
    touches_[&call].push_back(std::move(touch));
  }
}

bool Memory::stays_in_sight(const llvm::Use& use) const {
  const llvm::User& user = *use.getUser();
  if (isa<llvm::ICmpInst>(user)) return true;
  if (isa<llvm::PtrToIntInst>(user)) return only_low_bits_are_used(user);
  if (const auto* intrinsic = dyn_cast<llvm::IntrinsicInst>(&user)) {
    if (intrinsic->isAssumeLikeIntrinsic() ||
        intrinsic->getCalledFunction()->getName().contains("prefetch"))
      return true;
  }
  const auto* call = dyn_cast<llvm::CallBase>(&user);
  if (call != nullptr && call->isInlineAsm()) {
    // An input that is tied to an output goes by the output's number, which hides its uses.
    const auto* text = llvm::cast<llvm::InlineAsm>(call->getCalledOperand());
    const unsigned operand = output_count(*call) + use.getOperandNo();
    const llvm::InlineAsm::ConstraintInfoVector constraints = text->ParseConstraints();
    return !llvm::is_contained(parsed_.at(text).other_operands, operand) &&
           std::ranges::none_of(constraints, [&](const auto& each) {
             return each.MatchingInput == static_cast<int>(operand);
           });
  }
  return std::ranges::count(touches(user), &use, &Touch::address) > 0;
}

void Memory::follow(const llvm::Argument& parameter) {
  llvm::SetVector<const llvm::Value*> derived;
  derived.insert(&parameter);
  for (std::size_t next = 0; next < derived.size(); ++next) {
    roots_[derived[next]].push_back(parameter.getArgNo());
    for (const llvm::Use& use : derived[next]->uses()) {
      const llvm::User& user = *use.getUser();
      if (passes_on(user) ||
          isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst, llvm::BitCastInst>(user)) {
        derived.insert(&user);
      } else if (!stays_in_sight(use)) {
        escapes_.try_emplace(parameter.getArgNo(), llvm::cast<llvm::Instruction>(&user));
      }
    }
  }
}

bool only_low_bits_are_used(const llvm::Value& address, int depth) {
  constexpr int max_pointers_tested_at_once = 16;
  if (depth >= max_pointers_tested_at_once) return false;
  return std::ranges::all_of(address.users(), [depth](const llvm::User* user) {
    const unsigned opcode = llvm::cast<llvm::Instruction>(user)->getOpcode();
    if (opcode == llvm::Instruction::Or || opcode == llvm::Instruction::Trunc) {
      return only_low_bits_are_used(*user, depth + 1);
    }
    if (opcode != llvm::Instruction::And) return false;
    const auto* mask = dyn_cast<llvm::ConstantInt>(user->getOperand(1));
    return mask != nullptr && mask->getValue().ult(known_alignment);
  });
}

bool reaches_only_addresses(const llvm::Argument& parameter) {
  const auto is_assumption = [](const llvm::User* user) { return isa<llvm::AssumeInst>(user); };
  llvm::SetVector<const llvm::Value*> derived;
  derived.insert(&parameter);
  for (std::size_t next = 0; next < derived.size(); ++next) {
    for (const llvm::User* user : derived[next]->users()) {
      if (isa<llvm::GetElementPtrInst>(user)) continue;
      if (isa<llvm::ICmpInst>(user) && std::ranges::all_of(user->users(), is_assumption)) continue;
      const bool is_arithmetic =
          isa<llvm::BinaryOperator, llvm::SExtInst, llvm::ZExtInst, llvm::TruncInst>(user);
      const auto* call = dyn_cast<llvm::IntrinsicInst>(user);
      const bool is_sum =
          call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::vector_reduce_add;
      if (!is_arithmetic && !is_sum && !passes_on(*user)) return false;
      derived.insert(user);
    }
  }
  return true;
}

}  // namespace strideguard::ir
