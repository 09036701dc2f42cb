#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <strideguard/dump.hpp>

#include "failure.hpp"
#include "limits.hpp"

namespace strideguard::detail {

class Container;

inline Bytes own(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {*owner, owner};
}

/// The first `count` bytes as a little-endian number.
inline std::uint64_t little_endian(std::string_view bytes, std::size_t count) {
  std::uint64_t value = 0;
  while (count-- > 0) value = value << 8 | static_cast<unsigned char>(bytes[count]);
  return value;
}

/// A storage's reader, for bytes that are at hand.
inline std::function<Bytes()> reader_of(Bytes data) {
  return [data = std::move(data)] { return Bytes(data); };
}

/// Names that are paths: "a" and "b" give "a.b", and either may be empty.
inline std::string joined(std::string_view outer, std::string_view inner, const char* mark = ".") {
  return concat(outer, outer.empty() || inner.empty() ? "" : mark, inner);
}

/// Fails if there would be more tensors than the limit.
void require_room_for(std::size_t tensors);

/// Adds a tensor, once it is known to be within the limits and to make sense as a view.
void add_tensor(Dump& dump, DumpTensor tensor);

/// Moves one dump's tensors, storages and metadata to the end of another.
void append_dump(Dump& whole, Dump part, std::string_view prefix);

void require_room_in_row(std::size_t count);

/// What was saved one after another to an open file, as one dump whose names start with 0, 1 and so
/// on. A single save keeps its names.
Dump read_row(const std::function<Dump()>& take, const std::function<bool()>& has_more);

Dump read_npy(const Bytes& contents);
Dump read_npz(const std::shared_ptr<const Container>& archive);
Dump read_safetensors(const Bytes& contents);
/// torch.save's legacy form, or a plain pickle.
Dump read_pickles(const Bytes& contents);
/// From UTF-8.
Dump read_layout_file(std::string_view text);

/// A torch.save archive's records. `folder` is empty, or ends with a slash.
Dump read_torch_folder(const std::shared_ptr<const Container>& container,
                       const std::string& folder);

/// Beside data.pkl where that cannot hold views as they were, since PyTorch would not load them.
inline constexpr std::string_view true_views_record = "strideguard-views.pkl";
/// The record in which a dump of a refused launch has that launch, as an object of strings.
inline constexpr std::string_view launch_record = "strideguard-launch.json";

inline bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
}

/// As much of it as is valid, so that a parser reports where it stops.
std::string convert_to_utf8(std::string_view text, const char* encoding);
/// UTF-8 without a byte-order mark, from UTF-8 or UTF-16.
std::string to_utf8(std::string_view text);
std::string latin1_to_utf8(std::string_view text);
/// With U+FFFD in place of what is not UTF-8.
std::string valid_utf8(std::string_view text);

}  // namespace strideguard::detail
