#pragma once

#include <cstdint>

#include <strideguard/view.hpp>

namespace strideguard {

/// The search is exact but capped. Treat `undecided` as `yes`.
enum class Overlap : std::uint8_t { no, yes, undecided };

/// Whether two views share a byte. The two column halves of a matrix do not.
Overlap overlap(const View& a, const View& b);

/// Whether two indices of a view reach the same element.
Overlap self_overlap(const View& view);

/// Whether every index reaches the same element in both.
bool same_elements(const View& a, const View& b);

}  // namespace strideguard
