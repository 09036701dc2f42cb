#include "read/llvm/ptx_operands.hpp"

#include <llvm/IR/InlineAsm.h>

// The constraints and the escapes of LLVM's inline assembly.

namespace strideguard::ir {
namespace {

/// The text with its escapes resolved, and with each operand spelt as `spellings` has it.
std::optional<std::string> expanded(llvm::StringRef text,
                                    const std::vector<std::string>& spellings) {
  std::string result;
  while (true) {
    const std::size_t dollar = text.find('$');
    result += text.substr(0, dollar);
    if (dollar == llvm::StringRef::npos) return result;
    text = text.substr(dollar + 1);
    if (text.consume_front("$") || text.consume_front("{:uid}")) {
      result += '_';  // Either is part of a name.
    } else if (text.consume_front("(")) {
      result += '{';
    } else if (text.consume_front(")")) {
      result += '}';
    } else if (text.consume_front("|")) {
      result += '|';
    } else {
      const bool is_braced = text.consume_front("{");
      std::size_t number = 0;
      if (text.consumeInteger(10, number) || number >= spellings.size()) return std::nullopt;
      // A modifier, as in ${1:n}, may change the value of an immediate.
      if (is_braced && !text.starts_with("}") && spellings[number][0] != '$') return std::nullopt;
      if (is_braced) text = text.split('}').second;
      result += spellings[number];
    }
  }
}

}  // namespace

unsigned output_count(const llvm::CallBase& call) {
  const llvm::Type& type = *call.getType();
  return type.isVoidTy() ? 0 : type.isStructTy() ? type.getStructNumElements() : 1;
}

std::string operand_name(unsigned number) { return '$' + std::to_string(number); }

std::optional<std::string> bind_inputs(llvm::CallBase& call, PtxRegisters& registers) {
  const auto& assembly = *llvm::cast<llvm::InlineAsm>(call.getCalledOperand());
  std::vector<std::string> spellings;
  llvm::SmallVector<llvm::StringRef, 16> constraints;
  llvm::StringRef(assembly.getConstraintString()).split(constraints, ',', -1, /*KeepEmpty=*/false);
  unsigned argument = 0;
  for (const llvm::StringRef constraint : constraints) {
    if (constraint.starts_with("~")) continue;
    if (constraint.find_first_of("*!m") != llvm::StringRef::npos) return std::nullopt;
    auto number = static_cast<unsigned>(spellings.size());
    spellings.push_back(operand_name(number));
    if (constraint.starts_with("=")) continue;
    llvm::Value* input = call.getArgOperand(argument++);
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(input);
    if ((constraint == "n" || constraint == "i") && constant && constant->getBitWidth() <= 64) {
      spellings.back() = std::to_string(constant->getSExtValue());
      continue;
    }
    // An input that is tied to an output has that output's number for its constraint.
    if (!constraint.getAsInteger(10, number)) spellings.back() = operand_name(number);
    registers.write(spellings.back(), input);
  }
  return expanded(assembly.getAsmString(), spellings);
}

void bind_outputs(llvm::CallBase& call, PtxRegisters& registers) {
  const auto replace = [&](llvm::Value& result, unsigned number) {
    llvm::Value* value = registers.held(operand_name(number));
    if (value == nullptr) return;
    llvm::Type* type = result.getType();
    if (value->getType()->isPointerTy() && type->isPointerTy())
      value = registers.builder().CreateAddrSpaceCast(value, type);
    if (value->getType() == type) return result.replaceAllUsesWith(value);
    registers.sink(value);
  };
  if (call.use_empty()) return;
  if (!call.getType()->isStructTy()) return replace(call, 0);
  for (llvm::User* user : call.users()) {
    auto* member = llvm::dyn_cast<llvm::ExtractValueInst>(user);
    if (member != nullptr && member->getNumIndices() == 1) {
      replace(*member, member->getIndices()[0]);
      continue;
    }
    for (unsigned number = 0; number < output_count(call); ++number)
      registers.sink(registers.held(operand_name(number)));
  }
}

}  // namespace strideguard::ir
