#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <strideguard/statistics.hpp>

namespace strideguard {

/// A strided tensor of a dump, with its storage's bytes.
struct StoredTensor {
  const Dump& dump;
  const DumpTensor& tensor;
  std::string_view storage;
};

/// How the values of two tensors of one shape differ. NaN equals NaN, and -0 equals 0. A complex
/// tensor counts as a real one with a last axis of 2.
struct Difference {
  std::int64_t elements = 0;
  std::int64_t differing = 0;
  /// The elements that are NaN or infinite in one tensor, and have another value in the other.
  std::int64_t new_specials = 0;   ///< In the second.
  std::int64_t lost_specials = 0;  ///< In the first alone.

  // These are over the elements that are finite in both.
  double relative = 0;  ///< The differences' root mean square, over that of the first's values.
  double largest = 0;
  /// The most steps between two values, in the coarser dtype. Integers have none.
  std::optional<double> ulps{};
  /// The factor from the first's values to the second's, if one accounts for the difference.
  std::optional<double> factor{};

  // These are set if any element differs. The worst is one that is not finite, or else the largest.
  Dims worst{};
  Number first_value{};
  Number second_value{};
  Dims lowest{};  ///< On each axis, the range of the indices that differ.
  Dims highest{};
};

/// Whether compare_values() can read a tensor: the file holds it, and its elements are numbers.
bool has_numbers(const Dump& dump, const DumpTensor& tensor);

/// It streams both, and takes no memory that grows with their size.
Difference compare_values(const StoredTensor& a, const StoredTensor& b);

/// The likely cause of a difference in a few words, or nothing. It calls the tensors A and B.
std::string cause_of(const Difference& difference, const StoredTensor& a, const StoredTensor& b);
/// The same for tensors whose shapes differ.
std::string cause_of_other_shape(const StoredTensor& a, const StoredTensor& b);

}  // namespace strideguard
