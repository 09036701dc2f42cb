#include "read/llvm/memory.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <algorithm>

#include <strideguard/ir/judge.hpp>

#include "read/llvm/exchanges.hpp"

// Lists the uses of a pointer that are no escape. Comparisons and prefetches are none, and nor is a
// test of alignment: `address & 15` looks only at bits below known_alignment, whereas
// `address >> 4` lets the pointer escape.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::isa;

/// Whether an instruction's result points into the same memory as this operand.
bool derives_pointer(const llvm::Use& use) {
  const llvm::User* user = use.getUser();
  return is_passed_on(use) ||
         (isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst, llvm::BitCastInst>(user) &&
          use.getOperandNo() == 0);
}

bool stays_in_sight(const llvm::Use& use) {
  const llvm::User& user = *use.getUser();
  if (isa<llvm::ICmpInst, llvm::LoadInst, llvm::MemIntrinsic>(user)) return true;
  if (isa<llvm::StoreInst>(user)) return use.getOperandNo() == 1;
  if (isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(user)) return use.getOperandNo() == 0;
  if (isa<llvm::PtrToIntInst>(user)) return only_low_bits_are_used(user);
  if (const auto* intrinsic = dyn_cast<llvm::IntrinsicInst>(&user)) {
    return intrinsic->isAssumeLikeIntrinsic() ||
           intrinsic->getCalledFunction()->getName().contains("prefetch");
  }
  // What inline PTX loses sight of is among the sinks.
  return isa<llvm::CallBase>(user) && llvm::cast<llvm::CallBase>(user).isInlineAsm();
}

}  // namespace

Memory::Memory(llvm::Function& kernel, const Touches& touches, std::size_t given)
    : touches_(touches), descriptors_(find_descriptors(kernel, touches)) {
  for (const Sink& sink : touches.sinks) sinks_.try_emplace(sink.value, sink.user);
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    for (const Touch& touch : touches.of(instruction)) {
      for (const Handle& part : touch.stored) sinks_.try_emplace(part, &instruction);
    }
  }
  const auto follow_each = [&](auto parameters) {
    for (const llvm::Argument& parameter : parameters) {
      if (parameter.getType()->isPointerTy() && !parameter.hasByValAttr()) follow(parameter);
    }
  };
  follow_each(llvm::drop_begin(kernel.args(), given));
  add_descriptor_sinks(kernel, given);
  follow_each(llvm::make_range(kernel.arg_begin(), kernel.arg_begin() + given));
}

/// The bases and strides of the descriptors stay in sight only if those all lie in scratch memory
/// that does not escape, and if every copy through them is understood.
void Memory::add_descriptor_sinks(const llvm::Function& kernel, std::size_t given) {
  bool are_followed = is_triton(kernel) && given < kernel.arg_size() && escapes_.empty();
  const auto add_use = [&](const llvm::Value* descriptor, const llvm::Instruction* user) {
    if (roots(*descriptor).empty()) sinks_.try_emplace(descriptor, user);
  };
  for (const Publication& each : touches_.publications) {
    are_followed &= !roots(*each.descriptor).empty();
    add_use(each.descriptor, each.instruction);
  }
  for (const auto& [copy, descriptor] : llvm::zip(touches_.tile_copies, descriptors_)) {
    are_followed &= descriptor.has_value() || is_in_a_parameter(*copy.descriptor);
    add_use(copy.descriptor, copy.instruction);
  }
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    const auto edit = touches_.edits.find(&instruction);
    if (edit == touches_.edits.end()) continue;
    const std::string& field = edit->second.field;
    if (!are_followed || (field != "global_address" && field != "global_stride"))
      sinks_.try_emplace(edit->second.value, &instruction);
  }
}

void Memory::follow(const llvm::Argument& parameter) {
  llvm::SetVector<const llvm::Value*> derived;
  derived.insert(&parameter);
  for (std::size_t next = 0; next < derived.size(); ++next) {
    roots_[derived[next]].push_back(parameter.getArgNo());
    if (const llvm::Instruction* sink = sinks_.lookup(derived[next]))
      escapes_.try_emplace(parameter.getArgNo(), sink);
    for (const llvm::Use& use : derived[next]->uses()) {
      if (derives_pointer(use)) {
        derived.insert(use.getUser());
      } else if (!stays_in_sight(use)) {
        escapes_.try_emplace(parameter.getArgNo(), llvm::cast<llvm::Instruction>(use.getUser()));
      }
    }
  }
}

bool is_passed_on(const llvm::Use& use) {
  const llvm::User* user = use.getUser();
  const unsigned number = use.getOperandNo();
  if (const std::optional<Exchange> exchange = as_exchange(*user))
    return &use >= exchange->values.begin() && &use < exchange->values.end();
  return isa<llvm::PHINode, llvm::FreezeInst, llvm::ShuffleVectorInst>(user) ||
         (isa<llvm::SelectInst>(user) && number > 0) ||
         (isa<llvm::InsertElementInst>(user) && number < 2) ||
         (isa<llvm::ExtractElementInst>(user) && number == 0);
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

bool is_hidden(const llvm::Value& address) {
  constexpr unsigned global_space = 1;
  if (!address.getType()->isPtrOrPtrVectorTy())
    return address.getType()->getPrimitiveSizeInBits() == 64;
  llvm::SmallSetVector<const llvm::Value*, 8> sources;
  sources.insert(&address);
  for (std::size_t next = 0; next < sources.size(); ++next) {
    const llvm::Value* source = sources[next];
    if (source->getType()->getPointerAddressSpace() > global_space ||
        isa<llvm::AllocaInst, llvm::Constant>(source))
      continue;
    if (isa<llvm::Argument>(source)) {
      if (source->getType()->isVectorTy()) return true;
      continue;
    }
    bool is_derived = false;
    for (const llvm::Use& use : llvm::cast<llvm::Instruction>(source)->operands()) {
      if (!derives_pointer(use)) continue;
      is_derived = true;
      sources.insert(use.get());
    }
    if (!is_derived) return true;
  }
  return false;
}

}  // namespace strideguard::ir
