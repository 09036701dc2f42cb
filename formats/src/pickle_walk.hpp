#pragma once

#include <strideguard/dump.hpp>

#include "pickle.hpp"
#include "pickled_tensor.hpp"

namespace strideguard::detail {

/// Adds every tensor in a pickle to the dump, once for each path to it: through dicts, sequences,
/// and the attributes and constructor arguments of any class. Each name starts with `prefix`.
void collect_tensors(const Pickle& pickle, std::string_view prefix, TensorReader& reader,
                     Dump& dump);

}  // namespace strideguard::detail
