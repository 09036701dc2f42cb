#include "scalar.hpp"

#include <llvm/ADT/APInt.h>
#include <llvm/IR/Instructions.h>

#include <algorithm>

namespace strideguard::oracle {
namespace {

using llvm::Instruction;

Scalar divide(unsigned opcode, std::uint64_t a, std::uint64_t b, unsigned width) {
  if (b == 0) throw GiveUp("a division by zero");
  if (opcode == Instruction::UDiv) return known(a / b);
  if (opcode == Instruction::URem) return known(a % b);
  const std::int64_t dividend = sign_extended(a, width);
  const std::int64_t divisor = sign_extended(b, width);
  if (divisor == -1 && a == std::uint64_t{1} << (width - 1)) throw GiveUp("a division overflows");
  return known(opcode == Instruction::SDiv ? dividend / divisor : dividend % divisor, width);
}

Scalar calculate(unsigned opcode, std::uint64_t a, std::uint64_t b, unsigned width) {
  if (Instruction::isIntDivRem(opcode)) return divide(opcode, a, b, width);
  if (Instruction::isShift(opcode) && b >= width) return {};
  switch (opcode) {
    case Instruction::Add:
      return known(a + b, width);
    case Instruction::Sub:
      return known(a - b, width);
    case Instruction::Mul:
      return known(a * b, width);
    case Instruction::And:
      return known(a & b);
    case Instruction::Or:
      return known(a | b);
    case Instruction::Xor:
      return known(a ^ b);
    case Instruction::Shl:
      return known(a << b, width);
    case Instruction::LShr:
      return known(a >> b);
    case Instruction::AShr:
      return known(sign_extended(a, width) >> b, width);
    default:
      return {};
  }
}

/// Whether one operand settles the result, as a false mask does.
bool absorbs(unsigned opcode, Scalar operand, unsigned width) {
  if (!operand.is_known) return false;
  if (opcode == Instruction::And) return operand.bits == 0;
  return opcode == Instruction::Or && operand.bits == known(~std::uint64_t{0}, width).bits;
}

}  // namespace

Scalar apply_binary(unsigned opcode, Scalar a, Scalar b, unsigned width) {
  if (absorbs(opcode, a, width)) return a;
  if (absorbs(opcode, b, width)) return b;
  Scalar result = a.is_known && b.is_known ? calculate(opcode, a.bits, b.bits, width) : Scalar{};
  // An address is still one after a trip through integers, but the distance between two is not.
  if (b.origin == Scalar::no_origin) result.origin = a.origin;
  if (a.origin == Scalar::no_origin) result.origin = b.origin;
  if (opcode != Instruction::Add && opcode != Instruction::Sub && result.bits < 4096 &&
      result.is_known) {
    result.origin = Scalar::no_origin;  // Its low bits alone, as in a test of alignment.
  }
  return result;
}

Scalar compare(llvm::CmpInst::Predicate predicate, Scalar a, Scalar b, unsigned width) {
  if (!a.is_known || !b.is_known) return {};
  return known(
      llvm::ICmpInst::compare(llvm::APInt(width, a.bits), llvm::APInt(width, b.bits), predicate));
}

Scalar apply_intrinsic(llvm::Intrinsic::ID id, std::span<const Scalar> operands, unsigned width) {
  if (operands.empty() || !std::ranges::all_of(operands, &Scalar::is_known)) return {};
  const auto at = [&](std::size_t i) { return llvm::APInt(width, operands[i].bits); };
  const auto result = [](const llvm::APInt& value) { return known(value.getZExtValue()); };
  switch (id) {
    case llvm::Intrinsic::smin:
      return operands[at(0).slt(at(1)) ? 0 : 1];
    case llvm::Intrinsic::smax:
      return operands[at(0).sgt(at(1)) ? 0 : 1];
    case llvm::Intrinsic::umin:
      return operands[at(0).ult(at(1)) ? 0 : 1];
    case llvm::Intrinsic::umax:
      return operands[at(0).ugt(at(1)) ? 0 : 1];
    case llvm::Intrinsic::abs:
      return result(at(0).abs());
    case llvm::Intrinsic::usub_sat:
      return result(at(0).usub_sat(at(1)));
    case llvm::Intrinsic::uadd_sat:
      return result(at(0).uadd_sat(at(1)));
    case llvm::Intrinsic::bitreverse:
      return result(at(0).reverseBits());
    case llvm::Intrinsic::ctpop:
      return known(at(0).popcount());
    case llvm::Intrinsic::ctlz:
      return known(at(0).countl_zero());
    case llvm::Intrinsic::cttz:
      return known(at(0).countr_zero());
    case llvm::Intrinsic::fshl:
    case llvm::Intrinsic::fshr: {
      const unsigned bits = at(0).getBitWidth();
      const auto places = static_cast<unsigned>(at(2).urem(bits));
      const bool is_left = id == llvm::Intrinsic::fshl;
      return result(at(0).concat(at(1)).extractBits(bits, is_left ? bits - places : places));
    }
    default:
      return {};
  }
}

}  // namespace strideguard::oracle
