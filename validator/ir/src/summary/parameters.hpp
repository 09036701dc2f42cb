#pragma once

#include <span>

#include <strideguard/ir/summary.hpp>
#include <strideguard/parameter.hpp>

namespace strideguard::ir {

/// Works out from the accesses what each parameter is for, and the pitches.
void describe_parameters(Summary& summary);

/// Tensors with their roles and any layout, and scalars.
std::vector<Parameter> plain_parameters(const Summary& summary, std::span<const std::string> names);

}  // namespace strideguard::ir
