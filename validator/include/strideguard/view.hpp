#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <strideguard/device.hpp>
#include <strideguard/dims.hpp>
#include <strideguard/dtype.hpp>
#include <strideguard/dtype_of.hpp>

namespace strideguard {

class View;

/// The allocation that a view lies in.
struct Storage {
  const void* begin = nullptr;
  std::int64_t bytes = 0;
};

/// Byte offsets from a view's pointer: its lowest byte, and one past its highest.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

namespace detail {

/// What a view knows of itself from the start, so that a launch has only masks to compare.
struct Traits {
  /// The low bits have one set, for the rank.
  static constexpr int high_rank = 15;
  static constexpr std::uint32_t every_rank = 0xFFFF;
  static constexpr std::uint32_t of_rank(int rank) { return 1U << std::min(rank, high_rank); }

  static constexpr std::uint32_t any_view = 1U << 16;
  /// Empty, null, out of bounds, lazily conjugated or negated, or misaligned for its elements.
  static constexpr std::uint32_t irregular = 1U << 17;
  static constexpr std::uint32_t read_only = 1U << 18;
  static constexpr std::uint32_t not_contiguous = 1U << 19;
  static constexpr std::uint32_t not_unit_stride = 1U << 20;
  static constexpr std::uint32_t not_rows = 1U << 21;
  /// Some axis, taken from the last, does not step clear of those after it.
  static constexpr std::uint32_t may_overlap_itself = 1U << 22;
  /// An offset from the pointer, in elements, does not fit 32 signed bits.
  static constexpr std::uint32_t wide_offsets = 1U << 23;

  std::uint32_t bits = 0;
  std::uint64_t pitches = 0;  ///< The bitwise or of every stride but the last, in bytes.
};

struct DlpackFields;
View dlpack_view(const DlpackFields& tensor);

}  // namespace detail

/// The strides of a dense row-major tensor. As in PyTorch, an axis of size 0 counts as 1.
Dims contiguous_strides(const Dims& shape);

/// A tensor that someone else owns. Strides count elements, and may be zero or negative.
/// A view never touches its memory, so it can describe a tensor that is metadata only.
class View {
 public:
  /// Throws InvalidArgument for a negative size, a rank mismatch, or 2^61 bytes or more.
  View(void* data, Dtype dtype, Dims shape, Dims strides, Device device);
  /// A view made from a pointer to const is read-only.
  View(const void* data, Dtype dtype, Dims shape, Dims strides, Device device);

  template <Element T>
  View(T* data, Dims shape, Dims strides, Device device)
      : View(data, *dtype_of<std::remove_cv_t<T>>, std::move(shape), std::move(strides), device) {}
  template <Element T>
  View(T* data, const Dims& shape, Device device)
      : View(data, shape, contiguous_strides(shape), device) {}

  /// The element whose indices are all zero.
  void* data() const { return data_; }
  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(data_); }
  Dtype dtype() const { return dtype_; }
  std::int64_t element_size() const { return info(dtype_).size; }
  Device device() const { return device_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  std::int64_t count() const { return count_; }
  bool empty() const { return count_ == 0; }
  /// What a dense copy would take.
  std::int64_t bytes() const { return count_ * element_size(); }
  ByteRange byte_range() const { return range_; }
  /// Dense and row-major. The strides of size-1 axes and of empty views do not count.
  bool is_contiguous() const { return (traits_.bits & detail::Traits::not_contiguous) == 0; }
  /// No element lies outside the storage, if that is known.
  bool is_in_bounds() const { return in_bounds_; }
  bool is_read_only() const { return read_only_; }
  /// PyTorch's lazy bits: the values are the conjugates, or the negatives, of those in memory.
  bool is_conj() const { return conj_; }
  bool is_neg() const { return neg_; }
  const detail::Traits& traits() const { return traits_; }
  const std::optional<Storage>& storage() const { return storage_; }
  const std::string& name() const { return name_; }

  /// The same view, called this in findings.
  [[nodiscard]] View named(std::string name) const& { return View(*this).named(std::move(name)); }
  [[nodiscard]] View named(std::string name) &&;
  /// The same view, said to be on another device. Nothing is moved.
  [[nodiscard]] View on(Device device) const;
  /// The same view with a known allocation, which turns the `out_of_bounds` rule on.
  [[nodiscard]] View within(Storage storage) const& { return View(*this).within(storage); }
  [[nodiscard]] View within(Storage storage) &&;
  [[nodiscard]] View as_read_only() const;
  /// The same memory with a lazy bit flipped. Only a complex view has a conjugate.
  [[nodiscard]] View conjugated() const;
  [[nodiscard]] View negated() const;

  // Other views of the same memory. A negative axis counts from the last.

  /// Any shape and strides, starting `offset` elements on.
  [[nodiscard]] View as_strided(Dims shape, Dims strides, std::int64_t offset = 0) const;
  [[nodiscard]] View transposed(int axis_a = -2, int axis_b = -1) const;
  /// Indices begin, begin + step, ... short of end, for a positive step.
  [[nodiscard]] View sliced(int axis, std::int64_t begin, std::int64_t end,
                            std::int64_t step = 1) const;
  [[nodiscard]] View reversed(int axis) const;
  /// Broadcast to `shape`, by NumPy's rules.
  [[nodiscard]] View expanded(const Dims& shape) const;

 private:
  /// It moves nothing, since a guarded Python launch builds a view of each tensor.
  View(void* data, Dtype dtype, std::span<const std::int64_t> shape,
       std::span<const std::int64_t> strides, Device device, const std::optional<Storage>& storage);
  friend View detail::dlpack_view(const detail::DlpackFields& tensor);

  void measure();
  void judge_placement();

  void* data_;
  Dtype dtype_;
  bool in_bounds_ = true;
  bool read_only_ = false;
  bool conj_ = false;
  bool neg_ = false;
  Device device_;
  detail::Traits traits_;
  std::int64_t count_ = 0;
  ByteRange range_;
  Dims shape_;
  Dims strides_;
  std::optional<Storage> storage_;
  std::string name_;
};

/// "float32 [2048, 8], strides (1, 0)"
std::string to_string(const View& view);

namespace detail {

/// The index of an axis that may count from the end, or nothing if there is no such axis.
constexpr std::optional<int> find_axis(int axis, int rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

/// As find_axis, but throws InvalidArgument.
int require_axis(int axis, const View& view);

}  // namespace detail
}  // namespace strideguard
