#pragma once

#include "copy/host/simd.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// Copies a box of words on one thread, with no regard for the caches. It picks two axes for its
/// inner loops, and walks the others in the order given. If it `streams`, long dense rows go past
/// the caches, and the caller calls finish_streaming().
void copy_box(CopyPlan box, const CopyKernels& kernels, bool streams = false);

}  // namespace strideguard::detail
