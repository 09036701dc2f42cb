#pragma once

#include <string>
#include <string_view>

// Prepares IR for LLVM's parser. Triton brings a later LLVM than the one that is linked here, and
// the text of the IR changes between versions, mostly in ways that no address depends on.
//
// The method is lexical preprocessing, a line at a time. It replaces floating-point constants, and
// drops most attributes and most debug locations. For example,
//   %6 = fmul float %5, 2.500000e-01, !dbg !12   becomes   %6 = fmul float %5, zeroinitializer

namespace strideguard::ir {

/// The IR without the parts that no address depends on and that are slow or impossible to parse.
/// Lines keep their numbers. Throws UnreadableIr for bitcode, or past a limit.
std::string parsable_text(std::string_view ir);

}  // namespace strideguard::ir
