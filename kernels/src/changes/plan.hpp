#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <strideguard/view.hpp>

#include "common/axes.hpp"
#include "common/words.hpp"

namespace strideguard::detail {

/// What a copy of changes does at each position of its walk. A position is a piece of a run: a few
/// elements along the axis where the source's lie closest. It is passed to a kernel as it is.
struct Changes {
  /// The operands of the walk. The baseline lies as the source does, so `from` serves both.
  enum Operand : std::uint8_t { to, from, index_in_run };
  static constexpr int compared_bytes = 64;  ///< Those of a piece, where the walk is transposed.
  using Offsets = std::array<std::int64_t, 3>;

  template <class Word>
  STRIDEGUARD_HOST_DEVICE void copy_piece(const Offsets& at) const {
    const std::int64_t count = lesser(piece, run.size - at[index_in_run]);
    if (count * element_bytes == compared_bytes && run.strides[from] == element_bytes &&
        is_unchanged(at[from]))
      return;
    for (std::int64_t i = 0; i < count; ++i) {
      copy_if_changed<Word>(at[to] + i * run.strides[to], at[from] + i * run.strides[from]);
    }
  }

  /// True proves that a piece of `compared_bytes` is as it was. Most are, so it loads whole
  /// vectors.
  STRIDEGUARD_HOST_DEVICE bool is_unchanged(std::int64_t origin) const {
    using Vector = std::array<std::uint64_t, 2>;
    struct alignas(sizeof(Vector)) Aligned {
      Vector words;
    };
    const auto address = [](const std::byte* each) {
      return reinterpret_cast<std::uintptr_t>(each);
    };
    if ((address(source + origin) | address(baseline + origin)) % sizeof(Vector) != 0) return false;
    std::uint64_t changed_bits = 0;
    STRIDEGUARD_UNROLL
    for (int byte = 0; byte < compared_bytes; byte += sizeof(Vector)) {
      const Vector now = load<Aligned>(source + origin + byte).words;
      const Vector before = load<Aligned>(baseline + origin + byte).words;
      changed_bits |= (now[0] ^ before[0]) | (now[1] ^ before[1]);
    }
    return changed_bits == 0;
  }

  /// It stores all the words of an element or none, so that no element is left half changed.
  template <class Word>
  STRIDEGUARD_HOST_DEVICE void copy_if_changed(std::int64_t target, std::int64_t origin) const {
    constexpr int step = sizeof(Word);
    std::uint32_t changed_bits = 0;
    STRIDEGUARD_NO_UNROLL
    for (int byte = 0; byte < element_bytes; byte += step) {
      const Word now = load<Word>(source + origin + byte);
      const Word before = load<Word>(baseline + origin + byte);
      STRIDEGUARD_UNROLL
      for (std::size_t lane = 0; lane < now.lanes.size(); ++lane) {
        changed_bits |= now.lanes[lane] ^ before.lanes[lane];
      }
    }
    if (changed_bits == 0) return;
    STRIDEGUARD_NO_UNROLL
    for (int byte = 0; byte < element_bytes; byte += step) {
      store(destination + target + byte, load<Word>(source + origin + byte));
    }
  }

  std::byte* destination = nullptr;
  const std::byte* source = nullptr;
  const std::byte* baseline = nullptr;
  int element_bytes = 1;
  Axis<2> run{};
  std::int64_t piece = 1;  ///< Its elements. The last piece of a run may have fewer.
};

struct ChangesPlan {
  Changes changes;
  int word_bytes = 1;  ///< An element's size, or less where a view is misaligned.
  Axes<3> axes;        ///< The destination's fastest first.
};

/// For the views of copy_changes_on(), if they are not empty.
ChangesPlan plan_changes(Device device, const View& destination, const View& source,
                         const View& baseline);

}  // namespace strideguard::detail
