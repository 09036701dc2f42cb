#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <strideguard/dump.hpp>

namespace strideguard::detail {

/// Whether a tensor is strided, has a dtype, and lies within data that the file holds.
bool has_values(const Dump& dump, const DumpTensor& tensor);

/// Equal for tensors that are one view of one storage.
using ViewKey = std::vector<std::int64_t>;
ViewKey view_key(const DumpTensor& tensor);

/// The elements of a tensor that has_values(), one after another: little-endian, and with its lazy
/// bits applied.
class Elements {
 public:
  enum class Order : std::uint8_t {
    of_indices,
    of_memory,  ///< The quickest, and with each broadcast axis taken once.
  };

  /// `storage` must outlive this.
  Elements(const Dump& dump, const DumpTensor& tensor, std::string_view storage, Order order);

  /// How many elements Order::of_memory gives.
  static std::int64_t count_in_memory(const DumpTensor& tensor);

  /// As many whole elements as fit and are left. Returns their bytes.
  std::size_t read(std::span<char> space);
  /// The same, but a long run that needs no change is given where it lies, up to `most` bytes.
  std::string_view next(std::span<char> space, std::size_t most);

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;  ///< In bytes.
    std::int64_t index = 0;
  };

  void advance(std::int64_t steps);
  void adjust(std::span<char> elements) const;

  const DtypeInfo& type_;
  bool swapped_;
  bool conj_;
  bool neg_;
  const char* storage_;
  std::int64_t position_;   ///< Of the next element, in bytes.
  std::vector<Axis> axes_;  ///< Fastest first.
  bool done_ = false;
};

}  // namespace strideguard::detail
