#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "limits.hpp"
#include "read/llvm/translator.hpp"

// The part of the Translator that has a rule for each instruction and intrinsic. Vectors are
// scalarised, one lane at a time, and idioms are brought back to plain arithmetic. For example,
// `or disjoint` is a sum, since its operands share no bit: 512 | 12 is 512 + 12.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::Instruction;
using llvm::isa;
namespace intrinsic = llvm::Intrinsic;

constexpr auto binary_ops = std::to_array<OpRow>({
    {Instruction::Add, Op::add},
    {Instruction::Sub, Op::subtract},
    {Instruction::Mul, Op::multiply},
    {Instruction::Shl, Op::shift_left},
    {Instruction::LShr, Op::shift_right},
    {Instruction::AShr, Op::signed_shift_right},
    {Instruction::And, Op::bit_and},
    {Instruction::Or, Op::bit_or},
    {Instruction::Xor, Op::bit_xor},
    {Instruction::UDiv, Op::divide},
    {Instruction::SDiv, Op::signed_divide},
    {Instruction::URem, Op::remainder},
    {Instruction::SRem, Op::signed_remainder},
});

constexpr auto reduction_ops = std::to_array<OpRow>({
    {intrinsic::vector_reduce_add, Op::add},
    {intrinsic::vector_reduce_mul, Op::multiply},
    {intrinsic::vector_reduce_and, Op::bit_and},
    {intrinsic::vector_reduce_or, Op::bit_or},
    {intrinsic::vector_reduce_smin, Op::signed_min},
    {intrinsic::vector_reduce_smax, Op::signed_max},
});

std::optional<Op> binary_op(const Instruction& instruction) {
  const auto* bit_or = dyn_cast<llvm::PossiblyDisjointInst>(&instruction);
  if (bit_or != nullptr && bit_or->isDisjoint() && bits_of(*bit_or->getType()) > 1) return Op::add;
  return find_op(binary_ops, instruction.getOpcode());
}

/// The number of a vector's lanes, or 0 if the value is no vector or is too long to follow.
unsigned lanes_of(const llvm::Value& source) {
  const auto* type = dyn_cast<llvm::FixedVectorType>(source.getType());
  return type != nullptr && type->getNumElements() <= 64 ? type->getNumElements() : 0;
}

/// The offset of a constant address in the one array that Triton keeps in shared memory.
std::optional<std::int64_t> shared_offset(const llvm::Constant& address,
                                          const llvm::DataLayout& layout) {
  if (!is_shared_pointer(address)) return std::nullopt;
  llvm::APInt offset(layout.getIndexTypeSizeInBits(address.getType()), 0);
  const llvm::Value* array = address.stripAndAccumulateConstantOffsets(layout, offset, true);
  return array->getName() == "global_smem" ? offset.trySExtValue() : std::nullopt;
}

}  // namespace

int bits_of(const llvm::Type& type) {
  const llvm::Type& lane = *type.getScalarType();
  if (lane.isPointerTy()) return 64;
  return lane.isIntegerTy() && lane.getIntegerBitWidth() <= 64
             ? static_cast<int>(lane.getIntegerBitWidth())
             : 0;
}

Translator::Translator(llvm::Function& kernel, const Memory& memory, Summary& summary)
    : memory_(memory),
      summary_(summary),
      built_(summary.expressions),
      cluster_(cluster_shape(kernel, summary.blocks_per_program)),
      tree_(kernel),
      post_tree_(kernel),
      loops_(tree_),
      library_table_(llvm::Triple(kernel.getParent()->getTargetTriple())),
      library_(library_table_),
      assumptions_(kernel),
      evolution_(kernel, library_, assumptions_, tree_, loops_) {}

Id Translator::value(const llvm::Value* source, Block seen_from, unsigned lane) {
  if (!source->getType()->isVectorTy()) lane = 0;
  Id result = defined(source, lane);
  const auto* instruction = dyn_cast<Instruction>(source);
  for (const llvm::Loop* loop = instruction ? loops_.getLoopFor(instruction->getParent()) : nullptr;
       loop != nullptr && !loop->contains(seen_from); loop = loop->getParentLoop()) {
    const Id last = last_count(*loop, loop->getHeader());
    result = built_.substituted(result, counter(*loop), last);
  }
  return result;
}

Id Translator::defined(const llvm::Value* source, unsigned lane) {
  const int bits = bits_of(*source->getType());
  if (bits == 0) return opaque(*source);
  if (const auto* constant = dyn_cast<llvm::Constant>(source)) {
    const llvm::Function& kernel = *tree_.getRoot()->getParent();
    if (const auto offset = shared_offset(*constant, kernel.getDataLayout());
        offset && is_triton(kernel))
      return built_.constant(bits, *offset);
    if (source->getType()->isVectorTy()) constant = constant->getAggregateElement(lane);
    if (llvm::isa_and_nonnull<llvm::ConstantPointerNull>(constant)) return built_.constant(bits, 0);
    const auto* integer = llvm::dyn_cast_or_null<llvm::ConstantInt>(constant);
    return integer ? built_.constant(bits, integer->getSExtValue()) : opaque(*source);
  }
  if (const auto* parameter = dyn_cast<llvm::Argument>(source)) {
    const unsigned number = parameter->getArgNo();
    if (number >= summary_.parameters.size() ||
        summary_.parameters[number].kind == Formal::Kind::aggregate) {
      return opaque(*source);
    }
    return built_.leaf(source->getType()->isPointerTy() ? Op::pointer : Op::scalar, bits, number);
  }
  if (const auto found = values_.find({source, lane}); found != values_.end()) return found->second;
  const auto* instruction = dyn_cast<Instruction>(source);
  if (instruction == nullptr || depth_ >= limits::depth) return opaque(*source);
  ++depth_;
  Id result = from_instruction(*instruction, lane);
  --depth_;
  if (built_[result].op == Op::loaded) note_load(result, *instruction, lane);
  if (built_.depth(result) > limits::depth) result = opaque(*source);
  return values_[{source, lane}] = result;
}

Id Translator::opaque(const llvm::Value& source) {
  const llvm::Value* origin = &source;
  while (isa<llvm::ExtractValueInst, llvm::ExtractElementInst, llvm::CastInst>(origin)) {
    origin = llvm::cast<Instruction>(origin)->getOperand(0);
  }
  const std::span<const Touch> touches = memory_.touches(*origin);
  const bool is_loaded =
      !touches.empty() && touches[0].gives_result && !memory_.roots(*touches[0].address).empty();
  const int bits = bits_of(*source.getType());
  return built_.fresh(is_loaded ? Op::loaded : Op::unknown, bits > 0 ? bits : 64);
}

Id Translator::from_instruction(const Instruction& instruction, unsigned lane) {
  const int bits = bits_of(*instruction.getType());
  const auto operand = [&](unsigned i) {
    return value(instruction.getOperand(i), instruction.getParent(), lane);
  };
  if (const std::optional<Op> op = binary_op(instruction)) {
    const Id left = operand(0);
    return built_.binary(*op, left, operand(1));
  }
  switch (instruction.getOpcode()) {
    case Instruction::PtrToInt:
      if (!only_low_bits_are_used(instruction)) break;
      [[fallthrough]];
    case Instruction::ZExt:
    case Instruction::Trunc:
      return built_.resized(Op::zero_extend, operand(0), bits);
    case Instruction::SExt:
      return built_.resized(Op::sign_extend, operand(0), bits);
    case Instruction::Freeze:
    case Instruction::AddrSpaceCast:
      return operand(0);
    case Instruction::Select: {
      const std::array parts{operand(0), operand(1), operand(2)};
      return built_.select(parts[0], parts[1], parts[2]);
    }
    case Instruction::ICmp:
      return from_comparison(llvm::cast<llvm::ICmpInst>(instruction), lane);
    case Instruction::GetElementPtr:
      return from_address(llvm::cast<llvm::GetElementPtrInst>(instruction), lane);
    case Instruction::PHI: {
      const auto& phi = llvm::cast<llvm::PHINode>(instruction);
      return loops_.isLoopHeader(phi.getParent()) ? from_recurrence(phi, lane)
                                                  : from_merge(phi, lane);
    }
    case Instruction::ExtractElement:
    case Instruction::InsertElement:
    case Instruction::ShuffleVector:
      return from_vector(instruction, lane);
    case Instruction::BitCast:
      return from_bits(instruction, lane);
    case Instruction::ExtractValue:
      return from_election(llvm::cast<llvm::ExtractValueInst>(instruction));
    default:
      break;
  }
  if (const std::optional<Exchange> exchange = as_exchange(instruction))
    return from_exchange(instruction, *exchange);
  const auto* call = dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call ? from_intrinsic(*call, lane) : opaque(instruction);
}

/// The lanes of a vector, combined by `op`. LLVM packs the terms of an offset, or the parts of a
/// mask, into a vector where it can.
Id Translator::reduced(Op op, const llvm::Value& vector, Block seen_from) {
  Id result = value(&vector, seen_from, 0);
  for (unsigned lane = 1; lane < lanes_of(vector); ++lane)
    result = built_.binary(op, result, value(&vector, seen_from, lane));
  return result;
}

/// A cast between an integer and its parts, as PTX packs and unpacks registers.
Id Translator::from_bits(const Instruction& cast, unsigned lane) {
  const llvm::Value& source = *cast.getOperand(0);
  const int from = bits_of(*source.getType());
  const int to = bits_of(*cast.getType());
  if (std::min(from, to) < 8 || (lanes_of(source) == 0) == (lanes_of(cast) == 0))
    return opaque(cast);
  if (lanes_of(source) == 0) {
    const Id whole = value(&source, cast.getParent());
    const Id part = lane == 0 ? whole
                              : built_.binary(Op::shift_right, whole,
                                              built_.constant(from, std::int64_t{to} * lane));
    return built_.resized(Op::zero_extend, part, to);
  }
  Id whole = built_.constant(to, 0);
  for (unsigned each = 0; each < lanes_of(source); ++each) {
    const Id part = built_.resized(Op::zero_extend, value(&source, cast.getParent(), each), to);
    whole = built_.binary(
        Op::add, whole,
        built_.binary(Op::multiply, part, built_.constant(to, std::int64_t{1} << (from * each))));
  }
  return whole;
}

Id Translator::from_vector(const Instruction& instruction, unsigned lane) {
  const auto operand = [&](unsigned i, std::uint64_t its_lane) {
    return value(instruction.getOperand(i), instruction.getParent(),
                 static_cast<unsigned>(its_lane));
  };
  const unsigned lanes = lanes_of(*instruction.getOperand(0));
  if (lanes == 0) return opaque(instruction);
  if (const auto* shuffle = dyn_cast<llvm::ShuffleVectorInst>(&instruction)) {
    const int chosen = shuffle->getMaskValue(lane);
    return chosen < 0 ? opaque(instruction) : operand(chosen / lanes, chosen % lanes);
  }
  const auto* index =
      dyn_cast<llvm::ConstantInt>(instruction.getOperand(instruction.getNumOperands() - 1));
  if (index == nullptr || index->getValue().uge(lanes)) return opaque(instruction);
  if (isa<llvm::ExtractElementInst>(instruction)) return operand(0, index->getZExtValue());
  return index->equalsInt(lane) ? operand(1, 0) : operand(0, lane);
}

Id Translator::from_address(const llvm::GetElementPtrInst& address, unsigned lane) {
  const llvm::DataLayout& layout = address.getDataLayout();
  Id result = value(address.getPointerOperand(), address.getParent(), lane);
  for (auto step = llvm::gep_type_begin(address); step != llvm::gep_type_end(address); ++step) {
    const Id index = value(step.getOperand(), address.getParent(), lane);
    const auto bytes = [&](llvm::TypeSize size) {
      return built_.constant(64, static_cast<std::int64_t>(size.getKnownMinValue()));
    };
    Id offset = 0;
    if (llvm::StructType* record = step.getStructTypeOrNull()) {
      offset = bytes(layout.getStructLayout(record)->getElementOffset(
          static_cast<unsigned>(built_[index].value)));
    } else {
      const Id wide = built_.resized(Op::sign_extend, index, 64);
      offset = built_.binary(Op::multiply, wide, bytes(step.getSequentialElementStride(layout)));
    }
    result = built_.binary(Op::add, result, offset);
  }
  return result;
}

Id Translator::from_comparison(const llvm::ICmpInst& comparison, unsigned lane) {
  const llvm::Value& first = *comparison.getOperand(0);
  const llvm::Value& second = *comparison.getOperand(1);
  // Flags that are cast to one integer, to ask whether all or none are set.
  const auto* cast = dyn_cast<llvm::BitCastInst>(&first);
  const auto* pattern = dyn_cast<llvm::ConstantInt>(&second);
  if (cast != nullptr && pattern != nullptr && comparison.isEquality() &&
      bits_of(*cast->getSrcTy()) == 1 && lanes_of(*cast->getOperand(0)) > 0 &&
      (pattern->isZero() || pattern->isMinusOne())) {
    const Id flag = reduced(pattern->isZero() ? Op::bit_or : Op::bit_and, *cast->getOperand(0),
                            comparison.getParent());
    return pattern->isZero() == comparison.isTrueWhenEqual() ? built_.negation(flag) : flag;
  }
  if (first.getType()->isPtrOrPtrVectorTy() && !isa<llvm::ConstantPointerNull>(second)) {
    // Where two tensors lie is no part of a judgement.
    const Memory::Roots roots = memory_.roots(first);
    if (roots.size() != 1 || roots != memory_.roots(second)) return opaque(comparison);
  }
  Id left = value(&first, comparison.getParent(), lane);
  Id right = value(&second, comparison.getParent(), lane);
  const llvm::CmpInst::Predicate predicate = comparison.getPredicate();
  if (llvm::ICmpInst::isGT(predicate) || llvm::ICmpInst::isLE(predicate)) std::swap(left, right);
  const Op op = comparison.isEquality() ? Op::equal
                : comparison.isSigned() ? Op::signed_less
                                        : Op::less;
  const Id result = built_.binary(op, left, right);
  const bool is_negated =
      predicate == llvm::CmpInst::ICMP_NE || llvm::CmpInst::isNonStrictPredicate(predicate);
  return is_negated ? built_.negation(result) : result;
}

Id Translator::from_intrinsic(const llvm::IntrinsicInst& call, unsigned lane) {
  const int bits = bits_of(*call.getType());
  const auto argument = [&](unsigned i) {
    return value(call.getArgOperand(i), call.getParent(), lane);
  };
  const auto of_both = [&](Op op) {
    const Id left = argument(0);
    return built_.binary(op, left, argument(1));
  };
  const auto with = [&](Op op, Id left, std::int64_t right) {
    return built_.binary(op, left, built_.constant(bits, right));
  };
  if (llvm::StringRef name = call.getCalledFunction()->getName();
      name.consume_front("llvm.nvvm.read.ptx.sreg.")) {
    const std::optional<Id> known = bits == 32 ? special_register(name) : std::nullopt;
    return known ? *known : opaque(call);
  }
  if (const std::optional<Op> op = find_op(reduction_ops, call.getIntrinsicID());
      op && lanes_of(*call.getArgOperand(0)) > 0) {
    return reduced(*op, *call.getArgOperand(0), call.getParent());
  }
  switch (call.getIntrinsicID()) {
    case intrinsic::umin:
      return of_both(Op::min);
    case intrinsic::smin:
      return of_both(Op::signed_min);
    case intrinsic::umax:
      return of_both(Op::max);
    case intrinsic::smax:
      return of_both(Op::signed_max);
    case intrinsic::usub_sat: {
      const Id larger = of_both(Op::max);
      return built_.binary(Op::subtract, larger, argument(1));
    }
    case intrinsic::abs: {
      const Id negative = with(Op::multiply, argument(0), -1);
      return built_.binary(Op::signed_max, argument(0), negative);
    }
    case intrinsic::bitreverse: {
      Id result = built_.constant(bits, 0);
      for (int bit = 0; bit < bits; ++bit) {
        const Id one = with(Op::bit_and, with(Op::shift_right, argument(0), bit), 1);
        result = built_.binary(Op::add, result, with(Op::shift_left, one, bits - 1 - bit));
      }
      return result;
    }
    case intrinsic::nvvm_shfl_sync_idx_i32:
      return from_broadcast(call);
    default:
      return opaque(call);
  }
}

}  // namespace strideguard::ir
