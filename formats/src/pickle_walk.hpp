#pragma once

#include <strideguard/dump.hpp>

#include "pickle.hpp"
#include "pickled_tensor.hpp"

namespace strideguard::detail {

/// Adds every tensor under `root` to the dump, once for each path to it: through dicts, sequences,
/// and the attributes and constructor arguments of any class.
void collect_tensors(const PickleNode& root, TensorReader& reader, Dump& dump);

}  // namespace strideguard::detail
