#include <strideguard/ir/summary.hpp>

// A stub that replaces the rest of this folder in a build without LLVM, so that callers link either
// way. can_read_ir() is false, and summarize() throws for any input.

namespace strideguard::ir {

bool can_read_ir() { return false; }

Summary summarize(std::string_view, std::string_view, std::int64_t) {
  throw UnreadableIr("strideguard was built without LLVM 22");
}

}  // namespace strideguard::ir
