#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include <strideguard/dump.hpp>

namespace strideguard {

/// Integers stay exact.
using Number = std::variant<std::int64_t, std::uint64_t, double>;

/// Over a tensor's indices, so a broadcast NaN counts each time that it is seen.
struct Statistics {
  std::int64_t nan = 0;
  std::int64_t inf = 0;
  /// Of the finite values; nothing if there are none, or they are complex.
  std::optional<Number> min{};
  std::optional<Number> max{};
};

/// For each tensor of a dump, reading each storage once. There are none for a tensor without data
/// or out of bounds, one whose elements are not plain numbers, and windows that overlap so much
/// that a scan would take far longer than reading the file. Quantised values are dequantised.
std::vector<std::optional<Statistics>> scan_values(const Dump& dump);

/// Hears the bytes scanned so far, and how many there will be.
using ScanProgress = std::function<void(std::int64_t done, std::int64_t total)>;

/// The same for any views of the dump's storages, such as some of its tensors or their parts.
std::vector<std::optional<Statistics>> scan_tensors(const Dump& dump,
                                                    std::span<const DumpTensor* const> tensors,
                                                    const ScanProgress& progress = {});

/// The element whose indices are all zero, if the file has it and it is a real number.
std::optional<Number> first_value(const Dump& dump, const DumpTensor& tensor);

/// A quantised tensor's integers as a tensor of their own, as int_repr() gives them.
DumpTensor stored_integers(const DumpTensor& quantized);

}  // namespace strideguard
