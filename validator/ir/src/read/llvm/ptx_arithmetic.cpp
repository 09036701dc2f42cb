#include "read/llvm/ptx_arithmetic.hpp"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/Module.h>

#include <algorithm>

// A rule for each instruction of integer arithmetic. An opcode must have exactly the parts that its
// rule expects, so `add.sat.s32` and `add.cc.u32` have no result here.

namespace strideguard::ir {

unsigned bits_of_ptx_type(llvm::StringRef type, llvm::StringRef letters) {
  if (type == "pred") return 1;
  if (type.empty() || !letters.contains(type[0])) return 0;
  return llvm::StringSwitch<unsigned>(type.drop_front())
      .Case("8", 8)
      .Case("16", 16)
      .Case("32", 32)
      .Case("64", 64)
      .Default(0);
}

llvm::Value* PtxArithmetic::special(llvm::StringRef name) {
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
  return builder_.CreateCall(builder_.GetInsertBlock()->getModule()->getOrInsertFunction(
      intrinsic, builder_.getInt32Ty()));
}

llvm::Value* PtxArithmetic::integer(const PtxOperand& operand, unsigned bits) {
  llvm::Value* value = read(operand, bits);
  return value != nullptr && value->getType()->isIntegerTy() ? value : nullptr;
}

llvm::Value* PtxArithmetic::unknown(unsigned bits) {
  return builder_.CreateFreeze(llvm::PoisonValue::get(builder_.getIntNTy(bits)));
}

/// A sum, in which one operand may be a pointer.
llvm::Value* PtxArithmetic::sum(llvm::Value* left, llvm::Value* right) {
  if (left == nullptr || right == nullptr) return nullptr;
  if (right->getType()->isPointerTy()) std::swap(left, right);
  if (right->getType()->isPointerTy()) return nullptr;
  return left->getType()->isPointerTy() ? builder_.CreatePtrAdd(left, right)
                                        : builder_.CreateAdd(left, right);
}

/// The result of `mul` or `mad`, in its low, its high or its wide form.
llvm::Value* PtxArithmetic::product(const PtxStatement& instruction, unsigned bits,
                                    bool is_signed) {
  const std::vector<PtxOperand>& operands = instruction.operands;
  const bool adds = instruction.is("mad");
  const bool is_wide = instruction.has("wide") && bits < 64;
  const bool is_high = instruction.has("hi");
  if (operands.size() != (adds ? 4 : 3) || (!is_wide && !is_high && !instruction.has("lo")))
    return nullptr;
  llvm::Value* left = integer(operands[1], bits);
  llvm::Value* right = integer(operands[2], bits);
  if (left == nullptr || right == nullptr) return nullptr;
  llvm::IntegerType* type = builder_.getIntNTy(is_wide || is_high ? 2 * bits : bits);
  left = builder_.CreateIntCast(left, type, is_signed);
  llvm::Value* result = builder_.CreateMul(left, builder_.CreateIntCast(right, type, is_signed));
  if (is_high)
    result = builder_.CreateTrunc(builder_.CreateLShr(result, bits), builder_.getIntNTy(bits));
  return adds ? sum(result, read(operands[3], result->getType()->getIntegerBitWidth())) : result;
}

/// The result of `setp`, which may also combine the comparison with another predicate.
llvm::Value* PtxArithmetic::comparison(const PtxStatement& instruction, unsigned bits,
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
llvm::Value* PtxArithmetic::binary(const PtxStatement& instruction, unsigned bits, bool is_signed) {
  const std::string& name = instruction.opcode[0];
  llvm::Value* left = integer(instruction.operands[1], bits);
  llvm::Value* right = integer(instruction.operands[2], bits);
  if (left == nullptr || right == nullptr) return nullptr;
  if (name == "div")
    return is_signed ? builder_.CreateSDiv(left, right) : builder_.CreateUDiv(left, right);
  if (name == "rem")
    return is_signed ? builder_.CreateSRem(left, right) : builder_.CreateURem(left, right);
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

/// The result of `shl` or `shr`. PTX gives a long shift a result, and LLVM does not.
llvm::Value* PtxArithmetic::shift(const PtxStatement& instruction, unsigned bits, bool is_signed) {
  llvm::Value* value = integer(instruction.operands[1], bits);
  llvm::Value* count = integer(instruction.operands[2], 32);
  if (value == nullptr || count == nullptr) return nullptr;
  llvm::Value* is_short = builder_.CreateICmpULT(count, builder_.getInt32(bits));
  count = builder_.CreateZExtOrTrunc(count, value->getType());
  const auto kind = instruction.is("shl") ? llvm::Instruction::Shl
                    : is_signed           ? llvm::Instruction::AShr
                                          : llvm::Instruction::LShr;
  if (is_short == builder_.getTrue()) return builder_.CreateBinOp(kind, value, count);
  llvm::Value* if_long = kind == llvm::Instruction::AShr ? builder_.CreateAShr(value, bits - 1)
                                                         : builder_.getIntN(bits, 0);
  return builder_.CreateSelect(is_short, builder_.CreateBinOp(kind, value, count), if_long);
}

/// The result of `bfe` or `bfi`, if the field is a constant one.
llvm::Value* PtxArithmetic::bit_field(const PtxStatement& instruction, unsigned bits,
                                      bool is_signed) {
  const std::vector<PtxOperand>& operands = instruction.operands;
  const PtxOperand& start = operands[operands.size() - 2];
  const PtxOperand& length = operands.back();
  llvm::Value* value = integer(operands[1], bits);
  if (value == nullptr || start.kind != PtxOperand::Kind::number ||
      length.kind != PtxOperand::Kind::number || start.number < 0 || length.number < 1 ||
      start.number >= bits || length.number > bits - start.number)
    return nullptr;
  const llvm::APInt mask = llvm::APInt::getLowBitsSet(bits, static_cast<unsigned>(length.number));
  if (instruction.is("bfe") && is_signed) {
    value = builder_.CreateShl(value, bits - start.number - length.number);
    return builder_.CreateAShr(value, bits - length.number);
  }
  if (instruction.is("bfe"))
    return builder_.CreateAnd(builder_.CreateLShr(value, start.number), mask);
  llvm::Value* base = integer(operands[2], bits);
  if (base == nullptr) return nullptr;
  return builder_.CreateAdd(
      builder_.CreateShl(builder_.CreateAnd(value, mask), start.number),
      builder_.CreateAnd(base, ~mask.shl(static_cast<unsigned>(start.number))));
}

/// The result of an instruction that has one integer for its source.
llvm::Value* PtxArithmetic::unary(const PtxStatement& instruction, unsigned bits, bool is_signed) {
  const std::string& name = instruction.opcode[0];
  const unsigned result_bits = bits_of_ptx_type(instruction.opcode[1]);
  llvm::Value* source = integer(instruction.operands[1], bits);
  if (source == nullptr || result_bits == 0) return nullptr;
  if (name == "cvt")
    return builder_.CreateIntCast(source, builder_.getIntNTy(result_bits), is_signed);
  if (name == "abs")
    return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, source, builder_.getFalse());
  return name == "not" ? builder_.CreateNot(source) : builder_.CreateNeg(source);
}

llvm::Value* PtxArithmetic::compute(const PtxStatement& instruction) {
  const std::vector<std::string>& opcode = instruction.opcode;
  const std::vector<PtxOperand>& operands = instruction.operands;
  const unsigned bits = bits_of_ptx_type(opcode.back());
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
  if (is("shl", 2, 2) || is("shr", 2, 2)) return shift(instruction, bits, is_signed);
  if (is("bfe", 2, 3) || is("bfi", 2, 4)) return bit_field(instruction, bits, is_signed);
  if (is(opcode[0], 2, 2)) return binary(instruction, bits, is_signed);
  const bool is_unary = is("not", 2, 1) || is("neg", 2, 1) || is("abs", 2, 1) || is("cvt", 3, 1);
  return is_unary ? unary(instruction, bits, is_signed) : nullptr;
}

}  // namespace strideguard::ir
