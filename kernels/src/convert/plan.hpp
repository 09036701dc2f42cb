#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/axes.hpp"
#include "convert/element.hpp"
#include "copy/gpu/box_plan.hpp"

namespace strideguard::detail {

/// What a conversion does at each position. It is passed to a kernel as it is.
struct Conversion {
  enum Operand : std::uint8_t { to, from };
  using Offsets = std::array<std::int64_t, 2>;

  STRIDEGUARD_HOST_DEVICE Value load(const Offsets& at) const {
    return load_value(source + at[from], source_type);
  }

  STRIDEGUARD_HOST_DEVICE void store(const Offsets& at, Value value) const {
    if (negate_real) value.real = -value.real;
    if (negate_imaginary) value.imaginary = -value.imaginary;
    store_value(destination + at[to], destination_type, value);
  }

  std::byte* destination = nullptr;
  const std::byte* source = nullptr;
  ElementType destination_type{};
  ElementType source_type{};
  bool negate_real = false;
  bool negate_imaginary = false;
};

struct ConvertPlan {
  Conversion conversion;
  Axes<2> axes;
};

/// For views of one shape that are not empty.
ConvertPlan plan_convert(const View& destination, const View& source);

/// The same walk in packs of tuning::convert_lanes elements, if each is whole and aligned on both
/// sides, and no sign changes.
std::optional<Axes<2>> pack_axes(const ConvertPlan& plan);

/// The launches that make a conversion in boxes, whose words are the parts of elements. There are
/// none if the conversion is small or in place, if a part is misaligned or if there are too many
/// axes.
std::vector<BoxPlan> plan_conversion_boxes(const ConvertPlan& plan, const tuning::Copy& tuning);

/// What a search for a misfit starts with, and leaves if there is none: a memset can make it.
inline constexpr std::int64_t no_misfit = 0x7F7F'7F7F'7F7F'7F7F;

}  // namespace strideguard::detail
