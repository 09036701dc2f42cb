#include <strideguard/ir/summary.hpp>

// A stub that replaces the rest of this folder in a build without LLVM, so that callers link either
// way. can_read_ir() is false, and the others throw for any input.

namespace strideguard::ir {

namespace {

[[noreturn]] void refuse() { throw UnreadableIr("strideguard was built without LLVM"); }

}  // namespace

bool can_read_ir() { return false; }

Summary summarize(std::string_view, std::string_view, std::int64_t) { refuse(); }
Summary summarize_ptx(std::string_view, std::string_view, std::span<const Field>) { refuse(); }
std::string source_name(std::string_view symbol) { return std::string(symbol); }
std::size_t choose_kernel(std::span<const std::string>, std::string_view) { refuse(); }

}  // namespace strideguard::ir
