#pragma once

#include <string>
#include <string_view>

namespace strideguard::ir {

/// The IR without what only a later LLVM could parse, as far as no address depends on that: the
/// values of floats, and attributes of functions. Throws UnreadableIr past a limit.
std::string parsable_text(std::string_view ir);

}  // namespace strideguard::ir
