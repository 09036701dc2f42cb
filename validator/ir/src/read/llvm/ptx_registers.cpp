#include "read/llvm/ptx_registers.hpp"

#include <algorithm>

namespace strideguard::ir {

llvm::Value* PtxRegisters::read(const PtxOperand& operand, unsigned bits) {
  if (operand.kind == PtxOperand::Kind::number)
    return builder().getIntN(bits, as_unsigned(operand.number, static_cast<int>(bits)));
  if (operand.kind != PtxOperand::Kind::name) return nullptr;
  llvm::Value* value = values_.contains(operand.name) ? held(operand.name) : special(operand.name);
  if (value == nullptr) return nullptr;
  if (value->getType()->isPointerTy()) return bits == 64 ? value : nullptr;
  if (!value->getType()->isIntegerTy(bits) || (operand.is_negated && bits > 1)) return nullptr;
  return operand.is_negated ? builder().CreateNot(value) : value;
}

void PtxRegisters::write(llvm::StringRef name, llvm::Value* value, llvm::Value* guard) {
  // A name with a dot is one lane of a vector, which a write to the whole would change.
  if (name.contains('.')) return sink(value);
  const auto [entry, is_new] = values_.try_emplace(name, nullptr);
  llvm::Value* old = std::exchange(entry->second, value);
  // An output or a new register has no earlier value to keep, but one of other PTX may have.
  if (guard == nullptr || (is_new && (name.starts_with("$") || is_declared(name)))) return;
  if (old != nullptr && value != nullptr && old->getType() == value->getType()) {
    entry->second = builder().CreateSelect(guard, value, old);
  } else {
    sink(old);
    sink(std::exchange(entry->second, nullptr));
  }
}

void PtxRegisters::sink(llvm::Value* value) {
  if (value != nullptr && !llvm::isa<llvm::Constant>(value) &&
      !value->getType()->isFPOrFPVectorTy())
    sinks_.push_back({value, &call_});
}

void PtxRegisters::sink(const PtxOperand& operand) {
  sink(held(operand.name));
  for (const PtxOperand& part : operand.parts) sink(part);
}

void PtxRegisters::sink_survivors() {
  for (const auto& entry : values_) {
    if (!entry.getKey().starts_with("$")) sink(entry.second);
  }
}

void PtxRegisters::declare(const std::string& name) {
  if (scopes_.empty()) return;
  sink(held(name));
  scopes_.back().push_back({name, values_.erase(name)});
}

bool PtxRegisters::is_declared(llvm::StringRef name) const {
  return std::ranges::any_of(scopes_, [&](const std::vector<Declared>& scope) {
    return std::ranges::any_of(scope, [&](const Declared& each) { return each.name == name; });
  });
}

void PtxRegisters::end_scope() {
  if (scopes_.empty()) {
    // The scope began in other PTX, so any register may have ended with it.
    sink_survivors();
    for (auto& entry : values_) {
      if (!entry.getKey().starts_with("$")) entry.second = nullptr;
    }
    return;
  }
  for (const auto& [name, hides_another] : scopes_.back()) {
    values_.erase(name);
    if (hides_another) values_[name] = nullptr;
  }
  scopes_.pop_back();
}

}  // namespace strideguard::ir
