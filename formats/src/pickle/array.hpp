#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <strideguard/statistics.hpp>

#include "pickle/pickle.hpp"

namespace strideguard::detail {

/// Whether a call is one that read_pickled_array() reads.
bool makes_array(const PickleNode& call);

/// The NumPy array that a call would make, if it would make one, with a new storage in `dump`.
/// `owner` keeps the pickle's bytes alive.
std::optional<DumpTensor> read_pickled_array(const PickleNode& call,
                                             const std::shared_ptr<const void>& owner, Dump& dump);

using Scalar = std::variant<bool, Number, std::string>;

/// The value of a NumPy scalar, if a node is one and of such a type.
std::optional<Scalar> read_pickled_scalar(const PickleNode& node);

}  // namespace strideguard::detail
