#pragma once

#include <strideguard/ir/summary.hpp>

namespace strideguard::ir {

/// Works out from the accesses what each parameter is for, and the pitches.
void describe_parameters(Summary& summary);

}  // namespace strideguard::ir
