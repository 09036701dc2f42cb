#pragma once

#include <strideguard/dump.hpp>

#include "pickle/tensor.hpp"

namespace strideguard::detail {

/// A dump's pickle, kept so that a copy can have the same structure.
struct PickledForm {
  Bytes program;
  std::vector<std::uint32_t> nodes;  ///< For each tensor of the dump.
};

/// Adds every tensor in a pickle to the dump, once for each path to it: through dicts, sequences,
/// and the attributes and constructor arguments of any class. Each name starts with `prefix`. If
/// the paths are too many, it takes each object once, and sets `has_more_paths`.
void collect_tensors(const Pickle& pickle, const Bytes& program, const StorageSource& storages,
                     std::string_view prefix, Dump& dump);

/// Python 2 passes an OrderedDict's pairs to its constructor.
inline bool has_pairs_as_argument(const PickleNode& call) {
  return call.calls("collections", "OrderedDict") && !call.arguments->items.empty();
}

/// Whether a call only gives a type to the container that is its first argument. TorchScript tags
/// its lists so, and results such as that of x.max(dim=1) are made so from a tuple.
inline bool is_type_tag(const PickleNode& call) {
  if (call.callable->kind != PickleNode::Kind::global || call.arguments->items.empty())
    return false;
  const std::string_view module = call.callable->callable->text;
  return module == "torch.jit._pickle" || module == "torch.return_types";
}

/// Whether a call that rebuilds a tensor also gives it a subclass or attributes.
inline bool restores_attributes(const PickleNode& call) {
  const std::string_view function = call.callable->text;
  return function.starts_with("_rebuild_from_type") || function.ends_with("_with_state");
}

/// The dicts in an object's state: its attributes or, for a class with __slots__, two. Any other
/// state is given as it is.
std::vector<const PickleNode*> parts_of_state(const PickleNode& state);

}  // namespace strideguard::detail
