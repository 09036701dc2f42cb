#include "program.hpp"

#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/raw_ostream.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace strideguard::oracle {
namespace {

std::unique_ptr<llvm::Module> parse(std::string_view ir, llvm::LLVMContext& context) {
  // A walk needs no function attributes, and the clang that wrote them may be newer than this LLVM.
  std::string terminated;
  std::istringstream lines{std::string(ir)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("attributes #")) line.replace(line.find('{'), line.size(), "{ nounwind }");
    terminated += line + '\n';
  }
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(terminated, error, context);
  if (!module) {
    throw std::invalid_argument(error.getMessage().str() + ": " + error.getLineContents().str());
  }
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(*module, &stream)) throw std::invalid_argument(faults);
  return module;
}

bool is_kernel(const llvm::Function& function) {
  return !function.isDeclaration() && function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
}

const llvm::Function* find_kernel(const llvm::Module& module, std::string_view name) {
  std::vector<const llvm::Function*> found;
  for (const llvm::Function& function : module) {
    if (is_kernel(function) && (name.empty() || function.getName().str() == name)) {
      found.push_back(&function);
    }
  }
  if (found.size() != 1) throw std::invalid_argument("not one kernel: " + std::string(name));
  return found.front();
}

unsigned width_of(const llvm::Type* type) {
  const llvm::Type* lane = type->getScalarType();
  if (lane->isPointerTy()) return 64;
  return lane->isIntegerTy() && lane->getIntegerBitWidth() <= 64 ? lane->getIntegerBitWidth() : 0;
}

Scalar scalar_of(const llvm::Constant* constant) {
  if (constant == nullptr || width_of(constant->getType()) == 0) return {};
  if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(constant)) {
    return known(integer->getZExtValue());
  }
  if (constant->isNullValue()) return known(0);
  // What is left is undefined, or the address of a variable.
  return llvm::isa<llvm::UndefValue>(constant) ? Scalar{} : Scalar{.origin = Scalar::not_global};
}

}  // namespace

std::size_t lanes_of(const llvm::Type* type) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
    return vector->getNumElements();
  }
  if (type->isArrayTy()) return type->getArrayNumElements() * lanes_of(type->getArrayElementType());
  if (!type->isStructTy()) return type->isVoidTy() ? 0 : 1;
  std::size_t lanes = 0;
  for (const llvm::Type* field : type->subtypes()) lanes += lanes_of(field);
  return lanes;
}

Program::Program(std::string_view ir, std::string_view name)
    : module(parse(ir, context)), kernel(find_kernel(*module, name)) {
  llvm::DenseMap<const llvm::Value*, Slot> slots;
  const auto slot_of = [&](const llvm::Value* value) {
    const llvm::Type* type = value->getType();
    const auto [entry, is_new] =
        slots.try_emplace(value, Slot{registers.size(), lanes_of(type), width_of(type)});
    const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
    for (unsigned lane = 0; is_new && lane < entry->second.lanes; ++lane) {
      const bool has_lanes = constant != nullptr && type->isVectorTy();
      registers.push_back(scalar_of(has_lanes ? constant->getAggregateElement(lane) : constant));
    }
    return entry->second;
  };

  for (const llvm::Argument& argument : kernel->args()) parameters.push_back(slot_of(&argument));
  for (const llvm::BasicBlock& block : *kernel) {
    for (const llvm::Instruction& instruction : block) {
      Step step{.instruction = &instruction, .result = slot_of(&instruction)};
      for (const llvm::Value* operand : instruction.operand_values()) {
        step.operands.push_back(slot_of(operand));
      }
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (call != nullptr && call->isInlineAsm()) {
        const auto* assembly = llvm::cast<llvm::InlineAsm>(call->getCalledOperand());
        step.ptx = parse_ptx(std::string(assembly->getAsmString()), step.result.lanes);
      }
      blocks[&block].push_back(std::move(step));
    }
  }
}

std::vector<std::string> kernel_names(std::string_view ir) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = parse(ir, context);
  std::vector<std::string> names;
  for (const llvm::Function& function : *module) {
    if (is_kernel(function)) names.push_back(function.getName().str());
  }
  return names;
}

}  // namespace strideguard::oracle
