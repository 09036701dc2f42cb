#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "arithmetic.hpp"
#include "indexer.hpp"
#include "reduce_plan.hpp"
#include "tuning.hpp"

// The leaves of the tree: groups of terms, loaded from the inputs.

namespace strideguard::detail {

static_assert(std::endian::native == std::endian::little);

template <class T>
STRIDEGUARD_HOST_DEVICE T load(const std::byte* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(address);
#else
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
#endif
}

template <class T>
STRIDEGUARD_HOST_DEVICE void store(std::byte* address, T value) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<T*>(address) = value;
#else
  std::memcpy(address, &value, sizeof(T));
#endif
}

/// Merges leaf(First) to leaf(First + Count - 1) as a balanced tree.
template <int Count, int First = 0, class Leaf>
STRIDEGUARD_HOST_DEVICE auto merge_tree(const Leaf& leaf) {
  if constexpr (Count == 1) {
    return leaf(First);
  } else {
    return merge_tree<Count / 2, First>(leaf).merge(merge_tree<Count / 2, First + Count / 2>(leaf));
  }
}

/// The elements of one vector load. They stay packed in whole registers until they are used, so
/// that no instruction waits for one load before the next is issued.
template <Dtype Type>
struct alignas(tuning::vector_bytes) Group {
  static constexpr int element_bytes = static_cast<int>(info(Type).size);
  static constexpr int size = tuning::vector_bytes / element_bytes;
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

  STRIDEGUARD_HOST_DEVICE Real operator[](int i) const {
    const Register code = registers[i / per_register] >> (i % per_register * 16);
    if constexpr (Type == Dtype::float16) {
      return from_float16(static_cast<std::uint16_t>(code));
    } else {
      return std::bit_cast<Real>(Type == Dtype::bfloat16 ? code << 16 : code);
    }
  }
};

/// The items of the first pass: x[i] * y[i] with two inputs, x[i] with one.
template <class Accumulator, Dtype Type, std::size_t Inputs, class Index>
class Terms {
 public:
  using Item = std::array<Group<Type>, Inputs>;
  /// Where one output's terms start.
  using Row = std::array<const std::byte*, Inputs>;

  explicit Terms(const ReducePlan& plan)
      : inputs_(plan.inputs),
        run_(plan.run),
        vector_loads_(plan.vector_loads),
        groups_(plan.groups) {}

  STRIDEGUARD_HOST_DEVICE Row row(Index, const std::array<std::int64_t, 4>& output_offsets) const {
    Row row{};
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < Inputs; ++i) row[i] = inputs_[i] + output_offsets[i];
    return row;
  }

  STRIDEGUARD_HOST_DEVICE Item fetch(const Row& row, Index group) const {
    const auto at = groups_(group);
    const auto count =
        static_cast<int>(lesser(run_.size - at[ReducePlan::first_term], Group<Type>::size));
    Item item;
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < Inputs; ++i) {
      item[i] = vector_loads_[i] && count == Group<Type>::size
                    ? load<Group<Type>>(row[i] + at[i])
                    : Group<Type>::gather(row[i] + at[i], run_.strides[i], count);
    }
    return item;
  }

  STRIDEGUARD_HOST_DEVICE static Accumulator accumulate(const Item& item) {
    return merge_tree<Group<Type>::size>([&item](int i) {
      if constexpr (Inputs == 2) {
        return Accumulator::of(item[0][i], item[1][i]);
      } else {
        return Accumulator::of(item[0][i]);
      }
    });
  }

 private:
  std::array<const std::byte*, 2> inputs_;
  Axis<2> run_;
  std::array<bool, 2> vector_loads_;
  Indexer<3, Index> groups_;
};

}  // namespace strideguard::detail
