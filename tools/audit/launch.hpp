#pragma once

#include <map>
#include <span>
#include <string>

#include <strideguard/argument.hpp>
#include <strideguard/contract.hpp>

#include "audit.hpp"

// Holding dumped tensors to a contract, as the arguments of one launch.

namespace strideguard::audit {

/// Values for a contract's scalars, strides and sizes, which a dump does not give.
using Scalars = std::map<std::string, Argument>;

/// An integer, a real number, true or false.
std::optional<Argument> parse_number(std::string_view text);

/// From "name=value". Throws InvalidArgument.
Scalars parse_scalars(std::span<const std::string> assignments, const Contract& contract);

/// Adds each finding to the report of its tensor. Returns those about no tensor.
std::vector<Finding> hold_to_contract(std::span<AuditedFile* const> files, const Contract& contract,
                                      const Scalars& scalars);

}  // namespace strideguard::audit
