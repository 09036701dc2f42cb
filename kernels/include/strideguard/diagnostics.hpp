#pragma once

#include <string>

// Finding the launch behind a device error, which CUDA reports only at some later call.

namespace strideguard {

/// The last 8 GPU launches made through strideguard, by any thread: one a line, the latest last.
/// The CudaError for a fault on the device ends with them.
std::string recent_launches();

/// In synchronous mode each GPU launch, unless it is being captured, waits before and after for its
/// stream, so that an error is put to the launch that caused it. STRIDEGUARD_SYNC=1 starts in it.
void set_synchronous(bool on);
bool is_synchronous();

}  // namespace strideguard
