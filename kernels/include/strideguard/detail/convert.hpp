#pragma once

#include <optional>
#include <string>

#include <strideguard/allocator.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard::detail {

/// A copy between dtypes that can_convert(), which also applies lazy bits. A float is rounded once,
/// to nearest. An integer destination must hold every value, as find_misfit() tells.
void convert_on(Device device, const View& destination, const View& source, Stream stream);

/// A value of `source` that the integer type `dtype` does not hold exactly, as text: of several,
/// the first in memory. It waits for the stream.
std::optional<std::string> find_misfit(Device device, const View& source, Dtype dtype,
                                       Stream stream, Allocator& allocator);

}  // namespace strideguard::detail
