#pragma once

#include <string>

#include <strideguard/ir/judge.hpp>
#include <strideguard/view.hpp>

#include "walk.hpp"

namespace strideguard::oracle {

/// How a walk refutes a ruling of `safe` or `wrong`; empty if it does not. `view` is null for a
/// null pointer. A walk that is not complete can refute only `safe`.
std::string contradiction(const ir::Ruling& ruling, const View* view, const Walk& walk);

}  // namespace strideguard::oracle
