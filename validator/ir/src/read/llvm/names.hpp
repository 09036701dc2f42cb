#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a kernel's symbol says once it is demangled. For example, `_Z5scaleIfEvPT_i` is
// `void scale<float>(float*, int)`, which a user may call "scale" or "scale<float>".

namespace strideguard::ir {

/// For each parameter, whether its type is a pointer. Empty if the symbol does not say.
std::vector<bool> pointers_in_signature(std::string_view symbol);

}  // namespace strideguard::ir
