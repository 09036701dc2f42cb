#pragma once

#include <strideguard/finding.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// destination[i] = source[i] for every index, whatever the ranks, strides and alignments. Bytes
/// between the destination's elements are left alone. On a GPU it is queued on `stream`. On the
/// host, 8 MiB or more are shared among the cores that this thread may run on.
///
/// Throws a Refusal unless the views have one dtype and shape and do not overlap. They must be on
/// one device, unless both are contiguous. Where their conj or neg bits differ, floating and
/// complex values are changed to match, and others refused.
void copy(const View& destination, const View& source, Stream stream = nullptr);

namespace detail {

/// copy(), for views that are known to be fit for it on this device. Their dtypes may differ.
void copy_on(Device device, const View& destination, const View& source, Stream stream);

/// Copies bytes from a device to the host, and waits for them.
void fetch(Device device, void* destination, const void* source, std::int64_t bytes, Stream stream);

/// Whether a copy would move the axis along which a dtype packs several values into a byte.
bool moves_packed_axis(const View& source, const Dims& destination_strides);

}  // namespace detail
}  // namespace strideguard
