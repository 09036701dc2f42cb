#include <strideguard/ir/summary.hpp>

namespace strideguard::ir {

bool can_read_ir() { return false; }

Summary summarize(std::string_view, std::string_view) {
  throw UnreadableIr("strideguard was built without LLVM 22");
}

}  // namespace strideguard::ir
