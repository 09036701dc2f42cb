#pragma once

#include <map>

#include "read/llvm/thread_tables.hpp"

// Builds a choice between two expressions by one bit of the thread's id. A plain select would hide
// from the proof what the two have in common, such as a stride or the step of a loaded index.
//
// The method is anti-unification: it goes down both expressions while they have the same shape, and
// puts the choice where they differ. For example, `bit ? x + (i + 2) * s : x + i * s` becomes
// `x + (i + 2 * bit) * s`.

namespace strideguard::ir {

class Unifier {
 public:
  Unifier(Summary& summary, ThreadTables& tables, int bit)
      : built_(summary.expressions), tables_(tables), bit_(thread_bit(bit)) {}

  /// The expression that is `zero` if the bit is clear, and `one` if it is set.
  Id either(Id zero, Id one);

 private:
  Id thread_bit(int bit);
  Id plus_multiple(Id sum, Id bit, std::uint64_t factor);
  std::pair<Id, std::uint64_t> split(Id id);
  std::optional<Id> by_operands(Id zero, Id one);
  Id chosen(Id zero, Id one);
  Id unified(Id zero, Id one);

  Expressions& built_;
  ThreadTables& tables_;
  Id bit_;
  std::map<std::pair<Id, Id>, Id> known_;
};

}  // namespace strideguard::ir
