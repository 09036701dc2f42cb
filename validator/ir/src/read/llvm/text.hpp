#pragma once

#include <string>
#include <string_view>

namespace strideguard::ir {

/// The IR without things that no address depends on, and that only a later LLVM could parse, or
/// that are slow to parse. Lines keep their numbers. Throws UnreadableIr past a limit.
std::string parsable_text(std::string_view ir);

}  // namespace strideguard::ir
