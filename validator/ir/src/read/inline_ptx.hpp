#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <strideguard/ir/summary.hpp>

// The accesses in a piece of inline PTX.

namespace strideguard::ir {

/// Operands go by their number in the text: $0 is the first output.
struct PtxAccess {
  Access::Kind kind = Access::Kind::load;
  std::int64_t width = 0;
  unsigned address = 0;
  std::int64_t displacement = 0;
  std::optional<unsigned> predicate{};
  bool is_negated = false;
  std::optional<unsigned> source_size{};  ///< Of a cp.async, which reads nothing if that is 0.
  bool has_hidden_guard = false;          ///< A branch, or a predicate that the text computes.
  bool is_copy = false;                   ///< To shared memory.
  std::vector<unsigned> stored{};
};

struct Ptx {
  std::vector<PtxAccess> accesses;
  /// The operands that anything but those addresses and prefetches mentions.
  std::vector<unsigned> other_operands;
  /// It does only arithmetic on its own operands, besides those accesses.
  bool is_local = true;
};

Ptx parse_ptx(std::string_view text);

}  // namespace strideguard::ir
