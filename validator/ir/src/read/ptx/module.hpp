#pragma once

#include <map>

#include "read/ptx/syntax.hpp"

// Finds the kernels in a module of PTX. A module may have thousands, and a launch needs one, so
// this only matches braces, and leaves each body as text.
//
// For example, `.entry scale(.param .u64 x, .param .align 4 .b8 p[12]) { ... }` is a kernel with an
// integer of 8 bytes and a struct of 12.

namespace strideguard::ir {

struct PtxKernel {
  std::string_view symbol;
  std::string_view header;   ///< Its parameters, and directives such as `.reqntid`.
  std::string_view body;     ///< Without its braces.
  bool is_internal = false;  ///< Another module may have another kernel of this name.
};

struct PtxModule {
  std::vector<PtxKernel> kernels;
  std::map<std::int64_t, std::string> files;  ///< By the number that `.loc` has for each.
};

struct PtxParameter {
  std::string name;
  std::int64_t bytes = 0;
  bool is_struct = false;
  bool is_real = false;
  bool is_pointer = false;  ///< Most compilers do not say.
};

/// The result refers to the text. Throws UnreadableIr.
PtxModule index_ptx(std::string_view text);

/// Throws UnreadableIr.
std::vector<PtxParameter> parameters_of(const PtxKernel& kernel);

/// The numbers after a directive in a kernel's header, with commas between them. Empty if it has
/// no such directive.
std::string directive_of(const PtxKernel& kernel, std::string_view name);

}  // namespace strideguard::ir
