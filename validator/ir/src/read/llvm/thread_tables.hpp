#pragma once

#include <bit>
#include <unordered_map>

#include "read/llvm/translator.hpp"

// Works out an integer for every thread of a block, if it depends on nothing but the thread's id.
// Triton's addresses in shared memory are of that kind, but are too swizzled to solve in symbols.
//
// The method is to evaluate the integer's expression once for each thread. For example, with 4
// threads, `(thread ^ 1) * 8` has the table 8, 0, 24, 16.

namespace strideguard::ir {

/// Whether a kernel fixes the size of its blocks, to a power of two that a GPU allows.
inline bool has_thread_tables(const Summary& summary) {
  constexpr std::uint64_t max_threads = 1024;
  const auto threads = static_cast<std::uint64_t>(summary.threads.value_or(0));
  return std::has_single_bit(threads) && threads <= max_threads;
}

class ThreadTables {
 public:
  using Table = std::vector<std::int64_t>;

  ThreadTables(Translator& translator, const Summary& summary)
      : translator_(translator), summary_(summary) {}

  /// The table of an operand of `user`. It is empty if the value depends on anything else.
  const Table& of(const llvm::Value& value, const llvm::Instruction& user, unsigned lane = 0);
  const Table& of(Id id);

 private:
  Table computed(const Node& node);

  Translator& translator_;
  const Summary& summary_;
  std::unordered_map<Id, Table> tables_;
};

}  // namespace strideguard::ir
