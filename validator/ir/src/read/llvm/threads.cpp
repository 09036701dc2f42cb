#include <llvm/IR/IntrinsicsNVPTX.h>

#include <bit>
#include <map>

#include "read/llvm/exchanges.hpp"
#include "read/llvm/translator.hpp"
#include "read/llvm/unifier.hpp"

// The part of the Translator for what a thread learns about its place in the launch, and for what
// it gets from other threads.
//
// A cluster's registers are written in the block's id. With clusters of 2 blocks along x, block 5
// has the clusterid 5 / 2 = 2 and the rank 5 % 2 = 1.
//
// Another thread's value is that value's expression, with the sender's id in place of the thread's
// own. For example, if the sender is `thread ^ 1`, then `x + 4 * thread` arrives as
// `x + 4 * (thread ^ 1)`.

namespace strideguard::ir {

/// The value of a special register, by the end of its intrinsic's name, such as "tid.x".
std::optional<Id> Translator::special_register(llvm::StringRef name) {
  const auto number = [&](std::int64_t value) { return built_.constant(32, value); };
  if (name == "warpsize") return number(32);
  if (name == "laneid" && summary_.threads)
    return built_.binary(Op::bit_and, built_.leaf(Op::thread, 32, 0), number(31));
  const auto in_cluster = [&](Op op, Op leaf, int axis) {
    const Id whole = built_.leaf(leaf, 32, axis);
    if ((*cluster_)[axis] == 1) return op == Op::divide ? whole : number(0);
    return built_.binary(op, whole, number((*cluster_)[axis]));
  };
  if (cluster_ && name == "cluster.nctarank")
    return number((*cluster_)[0] * (*cluster_)[1] * (*cluster_)[2]);
  if (cluster_ && name == "cluster.ctarank") {
    Id rank = number(0);
    for (int axis = 2; axis >= 0; --axis) {
      rank = built_.binary(Op::multiply, rank, number((*cluster_)[axis]));
      rank = built_.binary(Op::add, rank, in_cluster(Op::remainder, Op::block, axis));
    }
    return rank;
  }
  const auto [family, letter] = name.rsplit('.');
  if (letter != "x" && letter != "y" && letter != "z") return std::nullopt;
  const int axis = letter[0] - 'x';
  for (const auto& [spelt, op] : {std::pair{"tid", Op::thread},
                                  {"ctaid", Op::block},
                                  {"ntid", Op::block_size},
                                  {"nctaid", Op::grid_size}}) {
    if (family == spelt) return built_.leaf(op, 32, axis);
  }
  if (!cluster_) return std::nullopt;
  if (family == "clusterid") return in_cluster(Op::divide, Op::block, axis);
  if (family == "nclusterid") return in_cluster(Op::divide, Op::grid_size, axis);
  if (family == "cluster.ctaid") return in_cluster(Op::remainder, Op::block, axis);
  return family == "cluster.nctaid" ? std::optional(number((*cluster_)[axis])) : std::nullopt;
}

/// A shuffle that gives each thread the value of its warp's first lane, which is how Triton gets
/// the number of a warp. Any other shuffle is unknown, unless it has become an Exchange.
Id Translator::from_broadcast(const llvm::IntrinsicInst& shuffle) {
  const auto is = [&](unsigned i, std::int64_t expected) {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(shuffle.getArgOperand(i));
    return constant != nullptr && constant->getSExtValue() == expected;
  };
  // Outside Triton, the lanes of a warp may be in different iterations of a loop.
  if (!summary_.threads || !is(0, -1) || !is(2, 0) || !is(3, 31) ||
      (loops_.getLoopFor(shuffle.getParent()) && !is_triton(*shuffle.getFunction()))) {
    return opaque(shuffle);
  }
  const Id thread = built_.leaf(Op::thread, 32, 0);
  const Id first_lane = built_.binary(Op::bit_and, thread, built_.constant(32, -32));
  return built_.substituted(value(shuffle.getArgOperand(1), shuffle.getParent()), thread,
                            first_lane);
}

/// Whether a thread is the one that `elect.sync` picks from its warp. Triton elects a thread only
/// for work that is the same in every lane, so the first lane can stand for it.
Id Translator::from_election(const llvm::ExtractValueInst& member) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(member.getAggregateOperand());
  if (call == nullptr || call->getIntrinsicID() != llvm::Intrinsic::nvvm_elect_sync ||
      member.getIndices()[0] != 1 || !is_triton(*member.getFunction()) || !summary_.threads ||
      built_.constant_in(value(call->getArgOperand(0), call->getParent())) != -1)
    return opaque(member);
  const Id lane = *special_register("laneid");
  return built_.binary(Op::equal, lane, built_.constant(32, 0));
}

Id Translator::from_exchange(const llvm::Instruction& call, const Exchange& exchange) {
  // Each step of a reduction or a sort doubles an expression.
  constexpr std::size_t max_nodes = 400;
  if (!has_thread_tables(summary_)) return opaque(call);
  const Id thread = built_.leaf(Op::thread, 32, 0);
  const Id sender = value(exchange.sender, call.getParent());
  std::map<Id, Id> received;
  std::vector<Id> choices;
  for (const llvm::Value* each : exchange.values) {
    const Id sent = value(each, call.getParent());
    if (!received.contains(sent)) {
      if (built_.cone({sent}).size() > max_nodes) return opaque(call);
      received[sent] = built_.substituted(sent, thread, sender);
    }
    choices.push_back(received[sent]);
  }
  ThreadTables tables(*this, summary_);
  for (std::uint64_t bits = exchange.choosing_bits; bits != 0; bits &= bits - 1) {
    Unifier unifier(summary_, tables, std::countr_zero(bits));
    for (std::size_t i = 0; i < choices.size() / 2; ++i)
      choices[i] = unifier.either(choices[2 * i], choices[2 * i + 1]);
    choices.resize(choices.size() / 2);
  }
  return choices[0];
}

}  // namespace strideguard::ir
