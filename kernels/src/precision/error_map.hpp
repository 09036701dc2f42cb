#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <strideguard/dims.hpp>

namespace strideguard::detail {

/// Says in which rows, columns and matrices the failed elements lie, and draws them by tile.
/// `failed` has a 1 for each, in row-major order. The text is empty if there is nothing to show.
std::string error_map(const Dims& shape, std::span<const std::uint8_t> failed);

}  // namespace strideguard::detail
