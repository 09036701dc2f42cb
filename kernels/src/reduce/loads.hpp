#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "common/arithmetic.hpp"
#include "common/tuning.hpp"
#include "common/words.hpp"

// The inputs of a reduction, as they are loaded. They stay codes in whole registers until they are
// used, so that no instruction waits for one load before the next is issued.

namespace strideguard::detail {

/// The elements of one vector load.
template <Dtype Type, int Bytes = tuning::vector_bytes>
struct alignas(Bytes) Group {
  static constexpr int element_bytes = static_cast<int>(info(Type).size);
  static constexpr int size = Bytes / element_bytes;
  using Register = std::conditional_t<element_bytes == 8, std::uint64_t, std::uint32_t>;
  using Code = std::conditional_t<element_bytes == 2, std::uint16_t, Register>;
  using Real = std::conditional_t<element_bytes == 8, double, float>;
  static constexpr int per_register = sizeof(Register) / element_bytes;

  std::array<Register, size / per_register> registers{};

  /// The first `count` elements; the rest are zero, which adds nothing and rounds nothing.
  STRIDEGUARD_HOST_DEVICE static Group gather(const std::byte* first, std::int64_t stride,
                                              int count) {
    Group group;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < size; ++i) {
      const Register code = i < count ? load<Code>(first + i * stride) : 0;
      group.registers[i / per_register] |= code << (i % per_register * 16);
    }
    return group;
  }

  /// Of the element in a register's low bits.
  STRIDEGUARD_HOST_DEVICE static Real value_of(Register code) {
    if constexpr (Type == Dtype::float16) {
      return from_float16(static_cast<std::uint16_t>(code));
    } else {
      return std::bit_cast<Real>(Type == Dtype::bfloat16 ? code << 16 : code);
    }
  }
  STRIDEGUARD_HOST_DEVICE Real operator[](int i) const {
    return value_of(registers[i / per_register] >> (i % per_register * 16));
  }
};

/// Calls function(Group<dtype>{}), for a dtype that reductions take.
#ifdef __NVCC__
#pragma nv_exec_check_disable  // Some functions are for the host alone.
#endif
template <class Function>
STRIDEGUARD_HOST_DEVICE void with_float_type(Dtype dtype, const Function& function) {
  switch (dtype) {
    case Dtype::float16:
      return function(Group<Dtype::float16>{});
    case Dtype::bfloat16:
      return function(Group<Dtype::bfloat16>{});
    case Dtype::float32:
      return function(Group<Dtype::float32>{});
    default:
      return function(Group<Dtype::float64>{});
  }
}

/// As Group::gather, from a dtype that may be narrower than `Type`, which is float32 or float64.
template <Dtype Type>
STRIDEGUARD_HOST_DEVICE Group<Type> gather_widened(const std::byte* first, std::int64_t stride,
                                                   int count, Dtype source) {
  using Wide = Group<Type>;
  Wide group;
  with_float_type(source, [&]<class Narrow>(Narrow) {
    if constexpr (Narrow::element_bytes <= Wide::element_bytes) {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < Wide::size; ++i) {
        const auto value =
            Narrow::value_of(i < count ? load<typename Narrow::Code>(first + i * stride) : 0);
        if constexpr (Type == Dtype::float64) {
          group.registers[i] = std::bit_cast<std::uint64_t>(widen(value));
        } else {
          group.registers[i] = std::bit_cast<std::uint32_t>(value);
        }
      }
    }
  });
  return group;
}

}  // namespace strideguard::detail
