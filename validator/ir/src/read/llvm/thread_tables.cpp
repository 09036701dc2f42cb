#include "read/llvm/thread_tables.hpp"

#include <numeric>

// Each node of an expression gets a table, which is made from those of its operands.

namespace strideguard::ir {

const ThreadTables::Table& ThreadTables::of(const llvm::Value& value, const llvm::Instruction& user,
                                            unsigned lane) {
  return of(translator_.value(&value, user.getParent(), lane));
}

const ThreadTables::Table& ThreadTables::of(Id id) {
  if (const auto known = tables_.find(id); known != tables_.end()) return known->second;
  Table table = computed(summary_.expressions[id]);
  return tables_[id] = std::move(table);
}

ThreadTables::Table ThreadTables::computed(const Node& node) {
  Table table(*summary_.threads, node.value);
  if (node.op == Op::constant) return table;
  if (node.op == Op::thread && node.value == 0) {
    std::iota(table.begin(), table.end(), 0);
    return table;
  }
  const int count = operand_count(node.op);
  if (count == 0) return {};
  std::array<const Table*, 3> operands{};
  for (int i = 0; i < 3; ++i) {
    operands[i] = &of(node.operands[std::min(i, count - 1)]);
    if (operands[i]->empty()) return {};
  }
  for (std::size_t thread = 0; thread < table.size(); ++thread) {
    const auto at = [&](int i) { return (*operands[i])[thread]; };
    const std::optional<std::int64_t> result = node.op == Op::select
                                                   ? at(at(0) != 0 ? 1 : 2)
                                                   : summary_.expressions.apply(node, at(0), at(1));
    if (!result) return {};
    table[thread] = *result;
  }
  return table;
}

}  // namespace strideguard::ir
