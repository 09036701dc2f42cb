#include "witness/contents.hpp"

#include <cstring>

#include <strideguard/overlap.hpp>

// The extremes of a long range come from a table with those of each block of 256 integers.

namespace strideguard::ir {
namespace {

constexpr std::int64_t integers_in_a_block = 256;

Contents::Extremes joined(Contents::Extremes a, Contents::Extremes b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

}  // namespace

Contents::Tensor& Contents::tensor(std::size_t pointer) {
  const auto [place, is_new] = tensors_.try_emplace(pointer);
  const View* view = launch_.arguments[pointer].view;
  if (!is_new || view == nullptr || view->empty() || !view->is_in_bounds()) return place->second;
  for (std::size_t other = 0; other < summary_.parameters.size(); ++other) {
    const View* neighbour = launch_.arguments[other].view;
    if (summary_.parameters[other].is_written && neighbour != nullptr &&
        overlap(*view, *neighbour) != Overlap::no)
      return place->second;
  }
  place->second.bytes = launch_.read(*view);
  return place->second;
}

std::optional<Contents::Extremes> Contents::extremes(std::size_t pointer, int bytes,
                                                     std::int64_t first, std::int64_t last) {
  Tensor& own = tensor(pointer);
  if (own.bytes.empty()) return std::nullopt;
  const ByteRange range = launch_.arguments[pointer].view->byte_range();
  const std::int64_t count = std::ssize(own.bytes) / bytes;
  // A load is aligned, so the range has to be too.
  if ((launch_.arguments[pointer].view->address() + range.begin) % bytes != 0 ||
      last < range.begin || first >= range.end)
    return std::nullopt;
  std::int64_t at = (std::max(first, range.begin) - range.begin + bytes - 1) / bytes;
  const std::int64_t end = std::min(count, (std::min(last, range.end) - range.begin) / bytes + 1);
  if (at >= end) return std::nullopt;
  const auto one = [&](std::int64_t index) {
    std::uint64_t word = 0;
    std::memcpy(&word, &own.bytes[index * bytes], bytes);
    return Extremes{wrapped(word, 8 * bytes), wrapped(word, 8 * bytes)};
  };
  std::vector<Extremes>& blocks = own.blocks[bytes];
  if (blocks.empty() && end - at > integers_in_a_block) {
    for (std::int64_t index = 0; index < count; ++index) {
      if (index % integers_in_a_block == 0) blocks.push_back(one(index));
      blocks.back() = joined(blocks.back(), one(index));
    }
  }
  Extremes found = one(at);
  while (at < end) {
    const bool is_whole = at % integers_in_a_block == 0 && end - at > integers_in_a_block;
    found = joined(found, is_whole ? blocks[at / integers_in_a_block] : one(at));
    at += is_whole ? integers_in_a_block : 1;
  }
  return found;
}

}  // namespace strideguard::ir
