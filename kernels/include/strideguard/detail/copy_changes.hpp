#pragma once

#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard::detail {

/// destination[i] = source[i] wherever the bits of source[i] differ from those of baseline[i]. The
/// destination's other elements are neither read nor written, so other work may be storing them.
/// On a GPU it is one kernel, queued on `stream`.
///
/// The views have one shape and dtype and no lazy bit, and do not overlap. The baseline has the
/// strides of the source.
void copy_changes_on(Device device, const View& destination, const View& source,
                     const View& baseline, Stream stream);

}  // namespace strideguard::detail
