#pragma once

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include <algorithm>

#include "read/llvm/clusters.hpp"
#include "read/llvm/exchanges.hpp"
#include "read/llvm/memory.hpp"

// Translates LLVM's values and control flow into a summary's expressions, so that the judge needs
// no LLVM. The method is demand-driven symbolic evaluation of the SSA graph: it starts from an
// address or a condition, and works back through the operands. A kernel's floating-point work is
// never visited, and a value that cannot be followed becomes a loaded or an unknown leaf.
//
// For example, with the block's id in %7 and a pointer to floats in %0,
//   %8 = shl i32 %7, 9
//   %9 = getelementptr float, ptr %0, i32 %8
// gives %9 the expression `pointer + sign_extend(block << 9) * 4`.
//
// values.cpp translates single instructions, branches.cpp branches, loops.cpp loops, threads.cpp
// what depends on other threads, and loads.cpp where a loaded value comes from.

namespace strideguard::ir {

/// Turns LLVM's values and branches into a summary's expressions and loops, as they are asked for.
class Translator {
 public:
  using Block = const llvm::BasicBlock*;

  Translator(llvm::Function& kernel, const Memory& memory, Summary& summary);

  /// The expression for an integer or an address, or for one lane of a vector of them. A block that
  /// is outside the value's loop sees the value of the last iteration.
  Id value(const llvm::Value* source, Block seen_from, unsigned lane = 0);
  /// The path condition of a block, which says whether a thread gets to it.
  Id reaches(Block block) { return path(tree_.getRoot(), block); }
  /// Gives a meaning to the loaded values that the summary's accesses depend on. It comes last.
  void define_loads();

  const llvm::DominatorTree& dominators() const { return tree_; }
  const llvm::LoopInfo& loops() const { return loops_; }

 private:
  // values.cpp
  Id defined(const llvm::Value* source, unsigned lane);
  Id from_instruction(const llvm::Instruction& instruction, unsigned lane);
  Id from_address(const llvm::GetElementPtrInst& address, unsigned lane);
  Id from_comparison(const llvm::ICmpInst& comparison, unsigned lane);
  Id from_intrinsic(const llvm::IntrinsicInst& call, unsigned lane);
  Id from_bits(const llvm::Instruction& cast, unsigned lane);
  Id from_vector(const llvm::Instruction& instruction, unsigned lane);
  Id reduced(Op op, const llvm::Value& vector, Block seen_from);
  Id opaque(const llvm::Value& source);

  // loads.cpp
  /// One of the equal parts of what an instruction loads.
  struct LoadedPart {
    const llvm::Instruction* instruction;
    unsigned index;
    unsigned count;
  };
  void note_load(Id leaf, const llvm::Instruction& instruction, unsigned lane);
  std::optional<Id> meaning_of(Id leaf, int depth);
  std::optional<Id> from_part(const LoadedPart& part, int bits);

  // threads.cpp
  std::optional<Id> special_register(llvm::StringRef name);
  Id from_broadcast(const llvm::IntrinsicInst& shuffle);
  Id from_election(const llvm::ExtractValueInst& member);
  Id from_exchange(const llvm::Instruction& call, const Exchange& exchange);

  // branches.cpp
  Id path(Block from, Block to);
  Block anchor(Block block) const;
  Id entry(Block block);
  Id edge(Block origin, Block from, Block to);
  Id from_merge(const llvm::PHINode& merge, unsigned lane);

  // loops.cpp
  std::int64_t loop_number(const llvm::Loop& loop);
  Id counter(const llvm::Loop& loop) { return built_.leaf(Op::counter, 64, loop_number(loop)); }
  Id last_count(const llvm::Loop& loop, Block seen_from);
  void add_tests(const llvm::Loop& loop, llvm::Value* condition, bool stays_if, Block block,
                 Loop& found);
  Id from_recurrence(const llvm::PHINode& recurrence, unsigned lane);
  const llvm::SCEV* step_of(const llvm::Value* source, const llvm::Loop& loop);
  Id from_evolution(const llvm::SCEV* evolution, Block seen_from);

  const Memory& memory_;
  Summary& summary_;
  Expressions& built_;
  std::optional<Triple> cluster_;
  llvm::DominatorTree tree_;
  llvm::PostDominatorTree post_tree_;
  llvm::LoopInfo loops_;
  llvm::TargetLibraryInfoImpl library_table_;
  llvm::TargetLibraryInfo library_;
  llvm::AssumptionCache assumptions_;
  llvm::ScalarEvolution evolution_;
  llvm::DenseMap<std::pair<const llvm::Value*, unsigned>, Id> values_;
  llvm::DenseMap<Block, Id> entries_;
  llvm::DenseMap<const llvm::Loop*, std::int64_t> loop_numbers_;
  llvm::DenseMap<Id, LoadedPart> loads_;
  int depth_ = 0;
};

/// The width of an integer, a pointer or their lanes; 0 for what expressions cannot hold.
int bits_of(const llvm::Type& type);

/// A row of a table of operations: LLVM's code for one, and what it becomes in a summary.
struct OpRow {
  unsigned code;
  Op op;
};

/// The operation that a table has for a code, if any.
inline std::optional<Op> find_op(llvm::ArrayRef<OpRow> table, unsigned code) {
  const OpRow* row = std::ranges::find(table, code, &OpRow::code);
  return row != table.end() ? std::optional(row->op) : std::nullopt;
}

}  // namespace strideguard::ir
