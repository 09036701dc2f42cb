#include "read/llvm/ptx_registers.hpp"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/Module.h>

#include <algorithm>

// A rule for each instruction of integer arithmetic. An opcode must have exactly the parts that its
// rule expects, so `add.sat.s32` and `mul.hi.u32` give unknown values.

namespace strideguard::ir {
namespace {

/// The width of an integer type such as "s32" or "pred", or 0 for any other word.
unsigned bits_of_type(llvm::StringRef type) {
  if (type == "pred") return 1;
  if (type.empty() || !llvm::StringRef("bsu").contains(type[0])) return 0;
  const llvm::StringRef digits = type.drop_front();
  return digits == "16" ? 16 : digits == "32" ? 32 : digits == "64" ? 64 : 0;
}

}  // namespace

llvm::Value* PtxRegisters::special(llvm::StringRef name) {
  if (!name.consume_front("%")) return nullptr;
  const auto [family, axis] = name.split('.');
  const bool has_axes = llvm::is_contained({"tid", "ntid", "ctaid", "nctaid", "clusterid",
                                            "nclusterid", "cluster_ctaid", "cluster_nctaid"},
                                           family);
  if (has_axes ? !llvm::is_contained({"x", "y", "z"}, axis)
               : !llvm::is_contained({"laneid", "cluster_ctarank", "cluster_nctarank"}, name))
    return nullptr;
  std::string intrinsic = "llvm.nvvm.read.ptx.sreg." + name.str();
  std::ranges::replace(intrinsic, '_', '.');
  return builder_.CreateCall(
      call_.getModule()->getOrInsertFunction(intrinsic, builder_.getInt32Ty()));
}

llvm::Value* PtxRegisters::read(const PtxOperand& operand, unsigned bits) {
  if (operand.kind == PtxOperand::Kind::number)
    return builder_.getIntN(bits, as_unsigned(operand.number, static_cast<int>(bits)));
  if (operand.kind != PtxOperand::Kind::name) return nullptr;
  llvm::Value* value = values_.contains(operand.name) ? held(operand.name) : special(operand.name);
  if (value == nullptr) return nullptr;
  if (value->getType()->isPointerTy()) return bits == 64 ? value : nullptr;
  if (!value->getType()->isIntegerTy(bits) || (operand.is_negated && bits > 1)) return nullptr;
  return operand.is_negated ? builder_.CreateNot(value) : value;
}

llvm::Value* PtxRegisters::integer(const PtxOperand& operand, unsigned bits) {
  llvm::Value* value = read(operand, bits);
  return value != nullptr && value->getType()->isIntegerTy() ? value : nullptr;
}

void PtxRegisters::write(llvm::StringRef name, llvm::Value* value, llvm::Value* guard) {
  // A name with a dot is one lane of a vector, which a write to the whole would change.
  if (name.contains('.')) return sink(value);
  const auto [entry, is_new] = values_.try_emplace(name, nullptr);
  llvm::Value* old = std::exchange(entry->second, value);
  // An output or a new register has no earlier value to keep, but one of other PTX may have.
  if (guard == nullptr || (is_new && (name.starts_with("$") || is_declared(name)))) return;
  if (old != nullptr && value != nullptr && old->getType() == value->getType()) {
    entry->second = builder_.CreateSelect(guard, value, old);
  } else {
    sink(old);
    sink(std::exchange(entry->second, nullptr));
  }
}

llvm::Value* PtxRegisters::unknown(unsigned bits) {
  return builder_.CreateFreeze(llvm::PoisonValue::get(builder_.getIntNTy(bits)));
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

/// A sum, in which one operand may be a pointer.
llvm::Value* PtxRegisters::sum(llvm::Value* left, llvm::Value* right) {
  if (left == nullptr || right == nullptr) return nullptr;
  if (right->getType()->isPointerTy()) std::swap(left, right);
  if (right->getType()->isPointerTy()) return nullptr;
  return left->getType()->isPointerTy() ? builder_.CreatePtrAdd(left, right)
                                        : builder_.CreateAdd(left, right);
}

/// The result of `mul` or `mad`, in its low or its wide form.
llvm::Value* PtxRegisters::product(const PtxStatement& instruction, unsigned bits, bool is_signed) {
  const std::vector<PtxOperand>& operands = instruction.operands;
  const bool adds = instruction.is("mad");
  const bool is_wide = instruction.has("wide") && bits < 64;
  if (operands.size() != (adds ? 4 : 3) || (!is_wide && !instruction.has("lo"))) return nullptr;
  llvm::Value* left = integer(operands[1], bits);
  llvm::Value* right = integer(operands[2], bits);
  if (left == nullptr || right == nullptr) return nullptr;
  llvm::IntegerType* type = builder_.getIntNTy(is_wide ? 2 * bits : bits);
  left = builder_.CreateIntCast(left, type, is_signed);
  llvm::Value* result = builder_.CreateMul(left, builder_.CreateIntCast(right, type, is_signed));
  return adds ? sum(result, read(operands[3], type->getBitWidth())) : result;
}

/// The result of `setp`, which may also combine the comparison with another predicate.
llvm::Value* PtxRegisters::comparison(const PtxStatement& instruction, unsigned bits,
                                      bool is_signed) {
  using llvm::CmpInst;
  const std::vector<PtxOperand>& operands = instruction.operands;
  const auto relation = llvm::StringSwitch<CmpInst::Predicate>(instruction.opcode[1])
                            .Case("eq", CmpInst::ICMP_EQ)
                            .Case("ne", CmpInst::ICMP_NE)
                            .Case("lt", is_signed ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT)
                            .Case("le", is_signed ? CmpInst::ICMP_SLE : CmpInst::ICMP_ULE)
                            .Case("gt", is_signed ? CmpInst::ICMP_SGT : CmpInst::ICMP_UGT)
                            .Case("ge", is_signed ? CmpInst::ICMP_SGE : CmpInst::ICMP_UGE)
                            .Case("lo", CmpInst::ICMP_ULT)
                            .Case("ls", CmpInst::ICMP_ULE)
                            .Case("hi", CmpInst::ICMP_UGT)
                            .Case("hs", CmpInst::ICMP_UGE)
                            .Default(CmpInst::BAD_ICMP_PREDICATE);
  if (relation == CmpInst::BAD_ICMP_PREDICATE || operands.size() != instruction.opcode.size())
    return nullptr;
  llvm::Value* left = integer(operands[1], bits);
  llvm::Value* right = integer(operands[2], bits);
  if (left == nullptr || right == nullptr) return nullptr;
  llvm::Value* result = builder_.CreateICmp(relation, left, right);
  if (operands.size() == 3) return result;
  llvm::Value* other = integer(operands[3], 1);
  if (other == nullptr) return nullptr;
  if (instruction.has("and")) return builder_.CreateAnd(result, other);
  if (instruction.has("or")) return builder_.CreateOr(result, other);
  return instruction.has("xor") ? builder_.CreateXor(result, other) : nullptr;
}

/// The result of an instruction that has two integers for its sources.
llvm::Value* PtxRegisters::binary(const PtxStatement& instruction, unsigned bits, bool is_signed) {
  const std::string& name = instruction.opcode[0];
  const bool shifts = name == "shl" || name == "shr";
  llvm::Value* left = integer(instruction.operands[1], bits);
  llvm::Value* right = integer(instruction.operands[2], shifts ? 32 : bits);
  if (left == nullptr || right == nullptr) return nullptr;
  if (shifts) {
    // PTX gives a long shift a result, and LLVM does not.
    const auto* count = llvm::dyn_cast<llvm::ConstantInt>(right);
    if (count == nullptr || count->uge(bits)) return nullptr;
    if (name == "shl") return builder_.CreateShl(left, count->getZExtValue());
    return is_signed ? builder_.CreateAShr(left, count->getZExtValue())
                     : builder_.CreateLShr(left, count->getZExtValue());
  }
  if (name == "sub") return builder_.CreateSub(left, right);
  if (name == "and") return builder_.CreateAnd(left, right);
  if (name == "or") return builder_.CreateOr(left, right);
  if (name == "xor") return builder_.CreateXor(left, right);
  if (name != "min" && name != "max") return nullptr;
  namespace intrinsic = llvm::Intrinsic;
  const intrinsic::ID least = is_signed ? intrinsic::smin : intrinsic::umin;
  const intrinsic::ID greatest = is_signed ? intrinsic::smax : intrinsic::umax;
  return builder_.CreateBinaryIntrinsic(name == "min" ? least : greatest, left, right);
}

llvm::Value* PtxRegisters::compute(const PtxStatement& instruction) {
  const std::vector<std::string>& opcode = instruction.opcode;
  const std::vector<PtxOperand>& operands = instruction.operands;
  const unsigned bits = bits_of_type(opcode.back());
  if (bits == 0 || operands.size() < 2 || operands[0].kind != PtxOperand::Kind::name)
    return nullptr;
  const bool is_signed = opcode.back()[0] == 's';
  const auto is = [&](std::string_view name, std::size_t parts, std::size_t sources) {
    return opcode[0] == name && opcode.size() == parts && operands.size() == sources + 1;
  };
  if (is("mov", 2, 1) || (instruction.is("cvta") && instruction.has("global")))
    return read(operands[1], bits);
  if (is("add", 2, 2)) {
    llvm::Value* left = read(operands[1], bits);
    return sum(left, read(operands[2], bits));
  }
  if (is("mul", 3, 2) || is("mad", 3, 3)) return product(instruction, bits, is_signed);
  if (is("setp", 3, 2) || is("setp", 4, 3)) return comparison(instruction, bits, is_signed);
  if (is("selp", 2, 3)) {
    const std::array parts{read(operands[3], 1), read(operands[1], bits), read(operands[2], bits)};
    if (llvm::is_contained(parts, nullptr) || parts[1]->getType() != parts[2]->getType())
      return nullptr;
    return builder_.CreateSelect(parts[0], parts[1], parts[2]);
  }
  if (is(opcode[0], 2, 2)) return binary(instruction, bits, is_signed);
  if (!is("not", 2, 1) && !is("neg", 2, 1) && !is("cvt", 3, 1)) return nullptr;
  llvm::Value* source = integer(operands[1], bits);
  if (source == nullptr || bits_of_type(opcode[1]) == 0) return nullptr;
  if (opcode[0] == "cvt")
    return builder_.CreateIntCast(source, builder_.getIntNTy(bits_of_type(opcode[1])), is_signed);
  return opcode[0] == "not" ? builder_.CreateNot(source) : builder_.CreateNeg(source);
}

}  // namespace strideguard::ir
