#include "read/llvm/ptx_frame.hpp"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

namespace strideguard::ir {
namespace {

llvm::Type* type_of(const PtxParameter& parameter, llvm::IRBuilder<>& builder) {
  if (parameter.is_struct) return builder.getPtrTy();
  if (!parameter.is_real) return builder.getIntNTy(static_cast<unsigned>(8 * parameter.bytes));
  return parameter.bytes == 2   ? builder.getHalfTy()
         : parameter.bytes == 4 ? builder.getFloatTy()
                                : builder.getDoubleTy();
}

}  // namespace

PtxFrame::PtxFrame(llvm::Module& module, std::string_view symbol,
                   std::vector<PtxParameter> parameters)
    : PtxArithmetic(module.getContext()),
      parameters_(std::move(parameters)),
      elsewhere_(module.getOrInsertGlobal("ptx.elsewhere", builder().getInt8Ty())) {
  std::vector<llvm::Type*> types;
  for (const PtxParameter& each : parameters_) {
    positions_[each.name] = static_cast<unsigned>(types.size());
    types.push_back(type_of(each, builder()));
  }
  // The reader's own functions have dots in their names, which no kernel has.
  const std::string_view name = symbol.substr(0, symbol.find('.'));
  function_ = llvm::Function::Create(llvm::FunctionType::get(builder().getVoidTy(), types, false),
                                     llvm::Function::ExternalLinkage, name, module);
  for (llvm::Argument& argument : function_->args()) {
    const PtxParameter& parameter = parameters_[argument.getArgNo()];
    if (!parameter.is_struct) continue;
    argument.addAttr(llvm::Attribute::getWithByValType(
        module.getContext(), llvm::ArrayType::get(builder().getInt8Ty(), parameter.bytes)));
    argument.addAttr(llvm::Attribute::ReadOnly);
  }
  builder().SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function_));
}

void PtxFrame::declare(const PtxStatement& declaration) {
  // A vector of registers has one more part, and is not followed.
  const llvm::StringRef type =
      declaration.opcode.size() == 2 ? declaration.opcode[1] : llvm::StringRef();
  const unsigned bits = type == "f16x2"  ? 32
                        : type == "b128" ? 128
                                         : bits_of_ptx_type(type, "bsuf");
  for (const PtxOperand& each : declaration.operands)
    scopes_.back().declared[each.name] = {bits, each.number};
}

std::optional<llvm::AllocaInst*> PtxFrame::find(llvm::StringRef name) {
  for (Scope& scope : llvm::reverse(scopes_)) {
    if (const auto known = scope.used.find(name); known != scope.used.end()) return known->second;
    auto declared = scope.declared.find(name);
    if (declared == scope.declared.end() || declared->second.second > 0) {
      const llvm::StringRef family = name.rtrim("0123456789");
      std::int64_t number = 0;
      declared = scope.declared.find(family);
      if (declared == scope.declared.end() ||
          name.drop_front(family.size()).getAsInteger(10, number) ||
          number >= declared->second.second)
        continue;
    }
    if (declared->second.first == 0) return scope.used[name] = nullptr;
    llvm::BasicBlock& entry = function_->getEntryBlock();
    variables_.push_back(llvm::IRBuilder<>(&entry, entry.begin())
                             .CreateAlloca(builder().getIntNTy(declared->second.first)));
    return scope.used[name] = variables_.back();
  }
  return std::nullopt;
}

unsigned PtxFrame::width_of(llvm::StringRef name) {
  const llvm::AllocaInst* variable = find(name).value_or(nullptr);
  return variable != nullptr ? variable->getAllocatedType()->getIntegerBitWidth() : 0;
}

llvm::Value* PtxFrame::elsewhere(llvm::Value* offset) {
  // Not the builder's cast, which would fold into a constant that is no instruction.
  llvm::Value* start = builder().Insert(new llvm::PtrToIntInst(elsewhere_, builder().getInt64Ty()));
  return builder().CreateAdd(start, offset);
}

/// The address of a parameter or of a variable.
llvm::Value* PtxFrame::symbol(llvm::StringRef name, unsigned bits) {
  const auto position = positions_.find(name);
  if (position == positions_.end()) return bits == 64 ? elsewhere(unknown(64)) : unknown(bits);
  if (!parameters_[position->second].is_struct || bits != 64) return nullptr;
  return builder().CreatePtrToInt(function_->getArg(position->second), builder().getInt64Ty());
}

llvm::Value* PtxFrame::read(const PtxOperand& operand, unsigned bits) {
  if (operand.kind == PtxOperand::Kind::number && bits <= 64)
    return builder().getIntN(bits, as_unsigned(operand.number, static_cast<int>(bits)));
  if (operand.kind != PtxOperand::Kind::name || (operand.is_negated && bits > 1)) return nullptr;
  const llvm::StringRef name = operand.name;
  llvm::Value* value = nullptr;
  if (const std::optional<llvm::AllocaInst*> variable = find(name)) {
    if (*variable != nullptr)
      value = builder().CreateLoad((*variable)->getAllocatedType(), *variable);
  } else if (name.starts_with("%")) {
    // nvcc may read %ntid anew in a loop, and LLVM would not see that it is the same each time.
    const llvm::IRBuilderBase::InsertPointGuard back(builder());
    builder().SetInsertPoint(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    llvm::Value*& known = specials_[name];
    value = known = known != nullptr ? known : special(name);
  } else if (name == "WARP_SZ") {
    value = builder().getInt64(32);
  } else if (!name.contains('.')) {
    value = symbol(name, bits);
  }
  if (value == nullptr || value->getType()->getIntegerBitWidth() < bits) return nullptr;
  value = builder().CreateTrunc(value, builder().getIntNTy(bits));
  return operand.is_negated ? builder().CreateNot(value) : value;
}

bool PtxFrame::write(llvm::StringRef name, llvm::Value* value, bool is_signed) {
  llvm::AllocaInst* variable = find(name).value_or(nullptr);
  if (variable == nullptr) return false;
  builder().CreateStore(builder().CreateIntCast(value, variable->getAllocatedType(), is_signed),
                        variable);
  return true;
}

llvm::Value* PtxFrame::scalar_at(const PtxOperand& address, unsigned bits) {
  const auto position = positions_.find(address.name);
  if (position == positions_.end()) return nullptr;
  const PtxParameter& parameter = parameters_[position->second];
  if (parameter.is_struct || address.number < 0 || address.number > parameter.bytes - bits / 8)
    return nullptr;
  llvm::Value* whole =
      builder().CreateBitCast(function_->getArg(position->second),
                              builder().getIntNTy(static_cast<unsigned>(8 * parameter.bytes)));
  if (address.number > 0) whole = builder().CreateLShr(whole, 8 * address.number);
  return builder().CreateTrunc(whole, builder().getIntNTy(bits));
}

void PtxFrame::promote() {
  llvm::EliminateUnreachableBlocks(*function_);
  llvm::DominatorTree tree(*function_);
  llvm::PromoteMemToReg(variables_, tree);
}

}  // namespace strideguard::ir
