#include "read/llvm/divisions.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

namespace strideguard::ir {
namespace {

namespace pm = llvm::PatternMatch;
using llvm::APInt;
using llvm::Value;

constexpr unsigned roomy_bits = 400;

/// `x * factor / 2^shift`, rounded down, with no wrap-around.
struct Scaled {
  Value* x;
  APInt factor;
  unsigned shift = 0;
  APInt highest;  ///< No x is further from 0.
  bool is_signed = false;

  bool fits(unsigned bits) const {
    return (highest * factor).lshr(shift).getActiveBits() + (is_signed ? 1 : 0) <= bits;
  }
};

unsigned bits_in(const Value* value) { return value->getType()->getScalarSizeInBits(); }

/// A product with a constant. A negative factor is kept modulo 2^roomy_bits.
std::optional<Scaled> product_in(Value* value, const llvm::DataLayout& layout) {
  Value* x = nullptr;
  const APInt* factor = nullptr;
  if (!match(value, pm::m_Mul(pm::m_Value(x), pm::m_APInt(factor)))) return std::nullopt;
  if (Value* narrow = nullptr; match(x, pm::m_SExt(pm::m_Value(narrow)))) {
    const Scaled product{narrow, factor->sext(roomy_bits), 0,
                         APInt::getOneBitSet(roomy_bits, bits_in(narrow) - 1), true};
    return bits_in(narrow) + factor->getSignificantBits() <= bits_in(value) + 1
               ? std::optional(product)
               : std::nullopt;
  }
  match(x, pm::m_ZExt(pm::m_Value(x)));
  const Scaled product{x, factor->zext(roomy_bits), 0,
                       llvm::computeKnownBits(x, layout).getMaxValue().zext(roomy_bits)};
  return product.fits(bits_in(value)) ? std::optional(product) : std::nullopt;
}

std::optional<Scaled> scaled_in(Value* value, const llvm::DataLayout& layout, int depth = 0) {
  constexpr int max_depth = 8;
  if (!value->getType()->isIntegerTy() || depth > max_depth) return std::nullopt;
  const auto inner = [&](Value* part) { return scaled_in(part, layout, depth + 1); };
  Value* part = nullptr;
  Value* x = nullptr;
  std::uint64_t shift = 0;
  std::optional<Scaled> found;
  // The high half of a product is the same after either kind of shift.
  if (match(value, pm::m_Trunc(pm::m_LShr(pm::m_Value(part), pm::m_ConstantInt(shift)))) &&
      shift + bits_in(value) == bits_in(part)) {
    found = inner(part);
  } else if (match(value, pm::m_Shr(pm::m_Value(part), pm::m_ConstantInt(shift))) &&
             shift < bits_in(value)) {
    found = inner(part);
    if (found && found->is_signed != llvm::isa<llvm::AShrOperator>(value)) return std::nullopt;
  } else if (match(value, pm::m_Trunc(pm::m_Value(part)))) {
    shift = 0;
    found = inner(part);
    if (found && (found->factor.isNegative() || !found->fits(bits_in(value)))) return std::nullopt;
  } else if (match(value,
                   pm::m_Add(pm::m_LShr(pm::m_Sub(pm::m_Value(x), pm::m_Value(part)), pm::m_One()),
                             pm::m_Deferred(part)))) {
    // (x - t) / 2 + t is (x + t) / 2, for a factor that has one bit too many.
    found = inner(part);
    if (!found || found->x != x || found->is_signed || found->factor.getActiveBits() > found->shift)
      return std::nullopt;
    found->factor.setBit(found->shift);
    shift = 1;
  } else if (match(value, pm::m_Add(pm::m_Value(part), pm::m_Value(x)))) {
    // A signed factor that has one bit too many is negative, and x is added to make up for that.
    found = inner(part);
    if (!found || found->x != x || !found->factor.isNegative() || found->shift != bits_in(x))
      return std::nullopt;
    found->factor += APInt::getOneBitSet(roomy_bits, found->shift);
    shift = 0;
  } else {
    return product_in(value, layout);
  }
  if (found) found->shift += static_cast<unsigned>(shift);
  return found && found->shift < roomy_bits / 2 ? found : std::nullopt;
}

/// The divisor for which this is the quotient of every x. A signed one still needs 1 added if it is
/// negative.
std::optional<APInt> divisor_of(const Scaled& scaled) {
  if (!scaled.factor.isStrictlyPositive() || scaled.factor.isPowerOf2()) return std::nullopt;
  const APInt power = APInt::getOneBitSet(roomy_bits, scaled.shift);
  const APInt divisor = power.udiv(scaled.factor) + 1;
  const APInt error = (divisor * scaled.factor - power) * scaled.highest;
  const bool is_exact = scaled.is_signed ? error.ule(power) : error.ult(power);
  return is_exact && divisor.ugt(1) && divisor.getActiveBits() < bits_in(scaled.x)
             ? std::optional(divisor.trunc(bits_in(scaled.x)))
             : std::nullopt;
}

/// Whether a value is 1 if this product is negative, and else 0.
bool is_sign_of(Value* value, const Scaled& product, const llvm::DataLayout& layout) {
  Value* number = nullptr;
  match(value, pm::m_Trunc(pm::m_Value(value)));
  if (!match(value, pm::m_LShr(pm::m_Value(number), pm::m_SpecificInt(bits_in(value) - 1))))
    return false;
  const std::optional<Scaled> same = scaled_in(number, layout);
  return number == product.x ||
         (same && same->x == product.x && same->is_signed && same->factor.isStrictlyPositive());
}

/// A signed division by 2^k adds 2^k - 1 to a negative number, and then shifts.
Value* as_division_by_power(llvm::Instruction& instruction) {
  const unsigned bits = bits_in(&instruction);
  Value* x = nullptr;
  Value* sign = nullptr;
  std::uint64_t places = 0;
  std::uint64_t rest = 0;
  if (!match(&instruction,
             pm::m_AShr(
                 pm::m_Add(pm::m_Value(x), pm::m_LShr(pm::m_Value(sign), pm::m_ConstantInt(rest))),
                 pm::m_ConstantInt(places))) ||
      places == 0 || places >= bits - 1 || rest != bits - places ||
      (!match(sign, pm::m_AShr(pm::m_Specific(x), pm::m_SpecificInt(bits - 1))) &&
       (places != 1 || sign != x)))
    return nullptr;
  llvm::IRBuilder<> builder(&instruction);
  return builder.CreateSDiv(
      x, llvm::ConstantInt::get(x->getType(),
                                APInt::getOneBitSet(bits, static_cast<unsigned>(places))));
}

Value* as_division(llvm::Instruction& instruction) {
  if (Value* quotient = as_division_by_power(instruction)) return quotient;
  const llvm::DataLayout& layout = instruction.getDataLayout();
  const unsigned opcode = instruction.getOpcode();
  std::optional<Scaled> scaled;
  if (opcode == llvm::Instruction::LShr || opcode == llvm::Instruction::Trunc) {
    scaled = scaled_in(&instruction, layout);
    if (scaled && scaled->is_signed) return nullptr;
  }
  for (unsigned side = 0; opcode == llvm::Instruction::Add && side < 2 && !scaled; ++side) {
    scaled = scaled_in(instruction.getOperand(side), layout);
    if (scaled &&
        (!scaled->is_signed || !is_sign_of(instruction.getOperand(1 - side), *scaled, layout)))
      scaled.reset();
  }
  const std::optional<APInt> divisor = scaled ? divisor_of(*scaled) : std::nullopt;
  if (!divisor) return nullptr;
  llvm::IRBuilder<> builder(&instruction);
  Value* quotient =
      builder.CreateBinOp(scaled->is_signed ? llvm::Instruction::SDiv : llvm::Instruction::UDiv,
                          scaled->x, builder.getInt(*divisor));
  return builder.CreateIntCast(quotient, instruction.getType(), scaled->is_signed);
}

/// Whether a value of the 32-bit way is the low bits of one of the 64-bit way, if the `small`
/// values fit 32 bits. Only a quotient or a remainder of those is known to fit them too.
bool is_narrow_twin(Value* narrow, Value* wide, llvm::ArrayRef<Value*> small) {
  const auto stripped = [](Value* value) {
    while (match(
        value, pm::m_CombineOr(pm::m_ZExt(pm::m_Value(value)), pm::m_Trunc(pm::m_Value(value))))) {
      if (bits_in(value) < 32) return static_cast<Value*>(nullptr);
    }
    return value;
  };
  const auto parts_of = [&](Value* value) -> std::tuple<int, Value*, Value*> {
    Value* a = nullptr;
    Value* b = nullptr;
    value = stripped(value);
    if (value == nullptr) return {};
    const auto quotient = pm::m_IDiv(pm::m_Deferred(a), pm::m_Value(b));
    if (match(value, pm::m_IDiv(pm::m_Value(a), pm::m_Value(b)))) return {1, a, b};
    Value* again = nullptr;
    const bool is_rest =
        match(value, pm::m_IRem(pm::m_Value(a), pm::m_Value(b))) ||
        (match(value, pm::m_Sub(pm::m_Value(a), pm::m_c_Mul(quotient, pm::m_Value(again)))) &&
         again == b);
    return is_rest ? std::tuple(2, a, b) : std::tuple<int, Value*, Value*>();
  };
  const auto [kind, a, b] = parts_of(wide);
  const auto [its_kind, its_a, its_b] = parts_of(narrow);
  const auto agrees = [&](Value* own, Value* its) {
    const APInt* constant = nullptr;
    if (match(own, pm::m_APInt(constant)))
      return constant->isIntN(32) && match(its, pm::m_SpecificInt(constant->getZExtValue()));
    const bool is_small = llvm::is_contained(small, own) ||
                          (llvm::isa<llvm::ZExtInst>(own) &&
                           bits_in(llvm::cast<llvm::User>(own)->getOperand(0)) <= 32);
    return is_small && stripped(own) != nullptr && stripped(own) == stripped(its);
  };
  return narrow == wide || (kind != 0 && kind == its_kind && agrees(a, its_a) && agrees(b, its_b));
}

/// The block at which a chain of blocks with one way in and out ends, if they only do arithmetic.
llvm::BasicBlock* last_of_chain(llvm::BasicBlock* block) {
  for (; block->getSinglePredecessor() != nullptr && block->getSingleSuccessor() != nullptr;
       block = block->getSingleSuccessor()) {
    if (llvm::any_of(*block,
                     [](const llvm::Instruction& each) { return each.mayReadOrWriteMemory(); }))
      break;
    if (block->getSingleSuccessor()->getSinglePredecessor() == nullptr) return block;
  }
  return nullptr;
}

void remove_shortcut(llvm::BranchInst& branch) {
  Value* tested = nullptr;
  llvm::CmpPredicate relation;
  if (!branch.isConditional() ||
      !match(branch.getCondition(),
             pm::m_ICmp(relation,
                        pm::m_And(pm::m_Value(tested), pm::m_SpecificInt(0xFFFF'FFFF'0000'0000)),
                        pm::m_Zero())) ||
      !llvm::ICmpInst::isEquality(relation))
    return;
  std::array<Value*, 2> small{tested, tested};
  if (Value* a = nullptr, *b = nullptr; match(tested, pm::m_Or(pm::m_Value(a), pm::m_Value(b))))
    small = {a, b};
  const unsigned wide_side = relation == llvm::CmpInst::ICMP_EQ ? 1 : 0;
  const llvm::BasicBlock* wide = last_of_chain(branch.getSuccessor(wide_side));
  const llvm::BasicBlock* narrow = last_of_chain(branch.getSuccessor(1 - wide_side));
  if (wide == nullptr || narrow == nullptr ||
      wide->getSingleSuccessor() != narrow->getSingleSuccessor())
    return;
  const auto has_twins = [&](const llvm::PHINode& merge) {
    return is_narrow_twin(merge.getIncomingValueForBlock(narrow),
                          merge.getIncomingValueForBlock(wide), small);
  };
  if (!llvm::all_of(wide->getSingleSuccessor()->phis(), has_twins)) return;
  branch.setCondition(llvm::ConstantInt::getBool(branch.getContext(), wide_side == 0));
  llvm::ConstantFoldTerminator(branch.getParent());
}

}  // namespace

void restore_divisions(llvm::Function& kernel) {
  // Backwards, so that a whole division is found before a part of it.
  for (llvm::BasicBlock& block : llvm::reverse(kernel)) {
    for (llvm::Instruction& each : llvm::reverse(block)) {
      if (Value* division = each.use_empty() ? nullptr : as_division(each))
        each.replaceAllUsesWith(division);
    }
  }
  for (llvm::BasicBlock& block : kernel) {
    if (auto* branch = llvm::dyn_cast<llvm::BranchInst>(block.getTerminator()))
      remove_shortcut(*branch);
  }
  llvm::EliminateUnreachableBlocks(kernel);
}

}  // namespace strideguard::ir
