#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <utility>
#include <vector>

#include <strideguard/argument.hpp>
#include <strideguard/parameter.hpp>

namespace strideguard::detail {

/// A number that no other call of this returns. Unlike an address, it is never used again.
std::uint64_t next_serial();

/// A contract boiled down to a few masks and comparisons, which spare the usual launch the rules.
/// A test that passes proves that its rule finds nothing. One that fails only means that the rule
/// must run, so a fast check never changes a finding.
struct FastCheck {
  /// An axis of the tensor at a position.
  struct Axis {
    std::uint32_t position;
    std::int32_t axis;
  };

  struct Tensor {
    std::uint64_t dtypes;
    std::uint64_t address_bits;  ///< Must be zero in the address,
    std::uint64_t pitch_bits;    ///< and in every stride but the last, counted in bytes.
    std::uint32_t forbidden_traits;
    std::uint32_t position;
  };

  struct Scalar {
    std::int64_t lowest;
    std::int64_t highest;
    double largest_real;
    std::uint32_t position;
  };

  /// A stride or size, once for each tensor that it comes from.
  struct Derived {
    std::int64_t scale;
    std::int64_t lowest;
    std::int64_t highest;
    /// If a batch of one can be given the stride that follows from the next axis: its pitch_align.
    std::int64_t row_major_pitch;
    Axis source;
    std::uint32_t position;
    std::uint8_t bytes;
    bool is_size;
    bool is_count;
    bool may_broadcast;
    bool last;  ///< Of those at this position.
  };

  struct Pair {
    std::uint32_t a;
    std::uint32_t b;
  };

  struct Disjoint : Pair {
    bool may_be_identical;
  };

  /// Some neighbouring axes of the tensor at a position: all but the first and the last few.
  struct Axes {
    std::uint32_t position;
    std::int32_t before;
    std::int32_t after;
  };

  /// An axis, and what it must equal.
  struct SizeTie {
    enum class Kind : std::uint8_t { axis, number, scalar };

    Axis axis;
    Axis other;  ///< For a scalar, its position.
    std::int64_t number;
    Kind kind;
  };

  /// Beyond this many tensors, sorting their addresses beats comparing each pair.
  static constexpr std::size_t max_paired_tensors = 12;

  /// What the fast check of a signature with this many parameters takes from its memory resource.
  static constexpr std::size_t bytes_for_signature(std::size_t parameters) {
    constexpr std::size_t padding = 4 * alignof(std::max_align_t);
    return parameters * (sizeof(Tensor) + sizeof(Scalar)) +
           max_paired_tensors * max_paired_tensors / 2 * sizeof(Disjoint) + padding;
  }

  explicit FastCheck(std::span<const Parameter> parameters,
                     std::pmr::memory_resource* memory = std::pmr::new_delete_resource());

  std::uint64_t serial = next_serial();  ///< Stands for the contract in the key of a decision.
  std::pmr::vector<Tensor> tensors;
  std::pmr::vector<Scalar> scalars;
  std::pmr::vector<Derived> derived;
  std::pmr::vector<Pair> equal_dtypes;
  std::pmr::vector<Pair> equal_shapes;
  std::pmr::vector<std::pair<Axes, Axes>> equal_axes;
  std::pmr::vector<SizeTie> equal_sizes;
  std::pmr::vector<Disjoint> disjoint;
  // Whether those last five say all that the contract does.
  bool covers_dtypes = true;
  bool covers_shapes = true;
  bool covers_aliasing = true;
};

inline bool passes(const FastCheck::Scalar& test, const Argument& argument) {
  if (argument.kind == Argument::Kind::real) return std::abs(argument.real()) <= test.largest_real;
  return argument.integer >= test.lowest && argument.integer <= test.highest &&
         !argument.beyond_int64;
}

}  // namespace strideguard::detail
