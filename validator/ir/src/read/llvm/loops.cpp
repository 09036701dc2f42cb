#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/IR/PatternMatch.h>

#include <algorithm>

#include "read/llvm/translator.hpp"

// The part of the Translator that describes loops without unrolling them. Each loop gets a counter
// that runs 0, 1, 2 and so on, and the values that change in the loop are written in terms of it.
//
// The method is induction-variable analysis, by LLVM's ScalarEvolution, which finds the values that
// move by a fixed step (add recurrences).
//
// For example, in `for (k = 0; k < n; k += 32)`, k is the recurrence {0,+,32} and becomes
// `32 * counter`. LLVM tests `k + 32 < n` at the end of the body, which becomes a LoopTest with
// first = 32, step = 32 and limit = n.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using Relation = LoopTest::Relation;

std::optional<Relation> relation_of(llvm::CmpInst::Predicate predicate) {
  if (predicate == llvm::CmpInst::ICMP_NE) return Relation::differs;
  if (llvm::ICmpInst::isLT(predicate)) return Relation::below;
  if (llvm::ICmpInst::isLE(predicate)) return Relation::at_most;
  if (llvm::ICmpInst::isGT(predicate)) return Relation::above;
  if (llvm::ICmpInst::isGE(predicate)) return Relation::at_least;
  return std::nullopt;
}

constexpr auto evolution_ops = std::to_array<OpRow>({
    {llvm::scAddExpr, Op::add},
    {llvm::scMulExpr, Op::multiply},
    {llvm::scUDivExpr, Op::divide},
    {llvm::scUMaxExpr, Op::max},
    {llvm::scSMaxExpr, Op::signed_max},
    {llvm::scUMinExpr, Op::min},
    {llvm::scSequentialUMinExpr, Op::min},
    {llvm::scSMinExpr, Op::signed_min},
});

/// The value of `start + count * step`, at a width of `bits`.
Id advanced(Expressions& built, Id start, Id count, Id step, int bits) {
  const Id each = built.resized(Op::sign_extend, step, bits);
  const Id moved = built.binary(Op::multiply, built.resized(Op::zero_extend, count, bits), each);
  return built.binary(Op::add, start, moved);
}

}  // namespace

std::int64_t Translator::loop_number(const llvm::Loop& loop) {
  const auto number = static_cast<std::int64_t>(summary_.loops.size());
  if (const auto [found, is_new] = loop_numbers_.try_emplace(&loop, number); !is_new)
    return found->second;
  summary_.loops.emplace_back();
  Loop found;
  llvm::SmallVector<llvm::BasicBlock*> exits;
  loop.getExitingBlocks(exits);
  for (const Block block : exits) {
    const auto* branch = dyn_cast<llvm::BranchInst>(block->getTerminator());
    if (branch == nullptr || loop.getLoopLatch() == nullptr || loops_.getLoopFor(block) != &loop ||
        !tree_.dominates(block, loop.getLoopLatch())) {
      found.has_other_exits = true;
      continue;
    }
    Loop tested;
    add_tests(loop, branch->getCondition(), loop.contains(branch->getSuccessor(0)), block, tested);
    // LLVM can run a short loop to its end, such as one that a flag lets go round twice.
    const auto* count = tested.has_other_exits
                            ? dyn_cast<llvm::SCEVConstant>(evolution_.getExitCount(&loop, block))
                            : nullptr;
    if (count != nullptr && count->getAPInt().isIntN(32)) {
      const Id times =
          built_.constant(64, static_cast<std::int64_t>(count->getAPInt().getZExtValue()));
      tested = {.tests = {{Relation::below, true, built_.constant(64, 0), built_.constant(64, 1),
                           times}}};
    }
    found.has_other_exits |= tested.has_other_exits;
    llvm::append_range(found.tests, tested.tests);
  }
  summary_.loops[number] = std::move(found);
  return number;
}

void Translator::add_tests(const llvm::Loop& loop, llvm::Value* condition, bool stays_if,
                           Block block, Loop& found) {
  namespace pattern = llvm::PatternMatch;
  constexpr std::size_t max_tests = 8;
  llvm::SmallVector<llvm::Value*> conjuncts{condition};
  for (std::size_t next = 0; next < conjuncts.size(); ++next) {
    llvm::Value* left = nullptr;
    llvm::Value* right = nullptr;
    const auto both = pattern::m_LogicalAnd(pattern::m_Value(left), pattern::m_Value(right));
    const auto either = pattern::m_LogicalOr(pattern::m_Value(left), pattern::m_Value(right));
    if (conjuncts.size() < max_tests &&
        (stays_if ? match(conjuncts[next], both) : match(conjuncts[next], either))) {
      conjuncts.append({left, right});
      continue;
    }
    const auto* comparison = dyn_cast<llvm::ICmpInst>(conjuncts[next]);
    if (comparison == nullptr) {
      found.has_other_exits = true;
      continue;
    }
    auto predicate = stays_if ? comparison->getPredicate() : comparison->getInversePredicate();
    left = comparison->getOperand(0);
    right = comparison->getOperand(1);
    if (step_of(left, loop) == nullptr) {
      std::swap(left, right);
      predicate = llvm::CmpInst::getSwappedPredicate(predicate);
    }
    const llvm::SCEV* step = step_of(left, loop);
    const std::optional<Relation> relation = relation_of(predicate);
    const bool is_of_one_tensor =
        memory_.roots(*left) == memory_.roots(*right) && memory_.roots(*left).size() <= 1;
    if (step == nullptr || !relation || !is_of_one_tensor ||
        !evolution_.isLoopInvariant(evolution_.getSCEV(right), &loop)) {
      found.has_other_exits = true;
      continue;
    }
    const auto at_first = [&](const llvm::Value* source) {
      const Id any_time = value(source, block);
      const Id count = counter(loop);
      return built_.substituted(any_time, count, built_.constant(64, 0));
    };
    found.tests.push_back({.relation = *relation,
                           .is_signed = !llvm::CmpInst::isUnsigned(predicate),
                           .first = at_first(left),
                           .step = from_evolution(step, block),
                           .limit = at_first(right)});
  }
}

/// The step by which a value moves in each iteration of a loop, or null if there is no fixed step.
const llvm::SCEV* Translator::step_of(const llvm::Value* source, const llvm::Loop& loop) {
  if (!evolution_.isSCEVable(source->getType()) || bits_of(*source->getType()) == 0) return nullptr;
  const auto* recurrence =
      dyn_cast<llvm::SCEVAddRecExpr>(evolution_.getSCEV(const_cast<llvm::Value*>(source)));
  const bool is_even =
      recurrence != nullptr && recurrence->getLoop() == &loop && recurrence->isAffine();
  return is_even ? recurrence->getOperand(1) : nullptr;
}

/// The counter's value in the iteration that leaves the loop.
Id Translator::last_count(const llvm::Loop& loop, Block seen_from) {
  const llvm::SCEV* count = evolution_.getBackedgeTakenCount(&loop);
  if (llvm::isa<llvm::SCEVCouldNotCompute>(count)) return built_.fresh(Op::unknown, 64);
  return built_.resized(Op::zero_extend, from_evolution(count, seen_from), 64);
}

Id Translator::from_recurrence(const llvm::PHINode& recurrence, unsigned lane) {
  const Block header = recurrence.getParent();
  const llvm::Loop& loop = *loops_.getLoopFor(header);
  const int bits = bits_of(*recurrence.getType());
  const Block before = loop.getLoopPredecessor();
  const Block latch = loop.getLoopLatch();
  if (before == nullptr || latch == nullptr) return opaque(recurrence);

  const Id count = counter(loop);
  const Id start = value(recurrence.getIncomingValueForBlock(before), header, lane);
  if (const llvm::SCEV* step = step_of(&recurrence, loop)) {
    return advanced(built_, start, count, from_evolution(step, header), bits);
  }

  // A pipelined loop hands on what the iteration before has computed.
  const Id itself = values_[{&recurrence, lane}] = opaque(recurrence);
  const Id next = value(recurrence.getIncomingValueForBlock(latch), latch, lane);
  if (std::ranges::binary_search(built_.cone({next}), itself)) return itself;
  const Id earlier = built_.binary(Op::add, count, built_.constant(64, -1));
  const Id is_first = built_.binary(Op::equal, count, built_.constant(64, 0));
  return built_.select(is_first, start, built_.substituted(next, count, earlier));
}

Id Translator::from_evolution(const llvm::SCEV* evolution, Block seen_from) {
  const int bits = bits_of(*evolution->getType());
  constexpr unsigned max_nodes = 200;
  if (bits == 0 || evolution->getExpressionSize() > max_nodes)
    return built_.fresh(Op::unknown, bits > 0 ? bits : 64);
  if (const auto* constant = dyn_cast<llvm::SCEVConstant>(evolution))
    return value(constant->getValue(), seen_from);
  if (const auto* other = dyn_cast<llvm::SCEVUnknown>(evolution))
    return value(other->getValue(), seen_from);

  llvm::SmallVector<Id> parts;
  for (const llvm::SCEV* part : evolution->operands())
    parts.push_back(from_evolution(part, seen_from));
  if (llvm::isa<llvm::SCEVIntegralCastExpr>(evolution)) {
    const bool is_signed = llvm::isa<llvm::SCEVSignExtendExpr>(evolution);
    return built_.resized(is_signed ? Op::sign_extend : Op::zero_extend, parts[0], bits);
  }
  if (const std::optional<Op> op = find_op(evolution_ops, evolution->getSCEVType())) {
    Id result = parts[0];
    for (const Id part : llvm::drop_begin(parts))
      result =
          built_.binary(*op, result, built_.resized(Op::sign_extend, part, built_[result].bits));
    return built_.resized(Op::sign_extend, result, bits);
  }
  const auto* recurrence = dyn_cast<llvm::SCEVAddRecExpr>(evolution);
  if (recurrence == nullptr || !recurrence->isAffine()) return built_.fresh(Op::unknown, bits);
  const llvm::Loop& loop = *recurrence->getLoop();
  const Id count = loop.contains(seen_from) ? counter(loop) : last_count(loop, seen_from);
  return advanced(built_, parts[0], count, parts[1], bits);
}

}  // namespace strideguard::ir
