#pragma once

#include <strideguard/report.hpp>

namespace strideguard::audit {

/// For a strided tensor, in a time that does not grow with its size. That time is shared by the
/// `traced` tensors of a dump.
FlatRead trace_flat_read(const Dump& dump, const DumpTensor& tensor, bool with_values,
                         std::size_t traced);

}  // namespace strideguard::audit
