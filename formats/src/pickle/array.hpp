#pragma once

#include <memory>
#include <optional>

#include <strideguard/statistics.hpp>

#include "pickle/pickle.hpp"

namespace strideguard::detail {

/// Whether a call is one that read_pickled_array() reads.
bool makes_array(const PickleNode& call);

/// The NumPy array that a call would make, if it would make one, with a new storage in `dump`.
/// `owner` keeps the pickle's bytes alive.
std::optional<DumpTensor> read_pickled_array(const PickleNode& call,
                                             const std::shared_ptr<const void>& owner, Dump& dump);

/// The value of a NumPy scalar, if a node is one and a real number.
std::optional<Number> read_pickled_scalar(const PickleNode& node);

}  // namespace strideguard::detail
