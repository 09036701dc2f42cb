#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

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

namespace detail {

/// Ends a sentence about an Overlap::undecided.
inline constexpr std::string_view undecided_text =
    "was undecided after 100,000 steps of search, and so is taken to be so.";

/// Whether the spans from each view's first byte to its last meet. If not, they do not overlap.
inline bool ranges_meet(const View& a, const View& b) {
  // From a's first byte to b's last. Unsigned, so that a negative distance is a huge one.
  const std::uintptr_t distance =
      (b.address() + b.byte_range().end - 1) - (a.address() + a.byte_range().begin);
  return distance < static_cast<std::uintptr_t>(a.byte_range().size() + b.byte_range().size() - 1);
}

/// Calls visit(i, j), with i < j, for each two views whose ranges meet, until it returns false.
/// Null and empty views are passed over.
void for_each_meeting_pair(std::span<const View* const> views,
                           const std::function<bool(std::size_t, std::size_t)>& visit);

}  // namespace detail
}  // namespace strideguard
