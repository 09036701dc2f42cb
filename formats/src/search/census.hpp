#pragma once

#include "input/container.hpp"

namespace strideguard::detail {

/// Fails if the torch.save files in an archive have too many tensors in all. It counts them from
/// their pickles' opcodes, and builds nothing. It looks only so far into a large archive, and
/// passes over what it cannot read, which the search itself will report.
void require_few_tensors(const Container& archive);

}  // namespace strideguard::detail
