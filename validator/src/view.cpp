#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>
#include <strideguard/view.hpp>

#include "checked.hpp"

namespace strideguard {
namespace {

using detail::Checked;
using detail::checked_multiply;
using detail::concat;
using detail::shape_text;
using detail::Traits;

// Low enough that sums of a few extents, as in the overlap search, need no further checks.
constexpr std::int64_t max_bytes = std::int64_t{1} << 61;

bool within_limit(Checked bytes) { return bytes && *bytes < max_bytes && *bytes > -max_bytes; }

}  // namespace

Dims contiguous_strides(const Dims& shape) {
  Dims strides = shape;
  Checked stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (!stride) throw InvalidArgument(concat("shape ", shape_text(shape), " overflows 64 bits"));
    strides[axis] = *stride;
    stride = checked_multiply(stride, std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

View::View(void* data, Dtype dtype, Dims shape, Dims strides, Device device)
    : data_(data),
      dtype_(dtype),
      device_(device),
      shape_(std::move(shape)),
      strides_(std::move(strides)) {
  measure();
}

View::View(const void* data, Dtype dtype, Dims shape, Dims strides, Device device)
    : View(const_cast<void*>(data), dtype, std::move(shape), std::move(strides), device) {
  read_only_ = true;
  judge_placement();
}

View::View(void* data, Dtype dtype, std::span<const std::int64_t> shape,
           std::span<const std::int64_t> strides, Device device,
           const std::optional<Storage>& storage)
    : data_(data),
      dtype_(dtype),
      device_(device),
      shape_(shape),
      strides_(strides),
      storage_(storage) {
  measure();
}

// Done once here, so that a launch only compares the results.
void View::measure() {
  const auto invalid = [this](std::string_view why) {
    return InvalidArgument(concat(*this, ": ", why));
  };
  if (shape_.size() != strides_.size()) throw invalid("there must be one stride for each axis");
  if (std::ranges::any_of(shape_, [](std::int64_t size) { return size < 0; })) {
    throw invalid("a size is negative");
  }
  count_ = 0;
  range_ = {};
  traits_ = {Traits::any_view | Traits::of_rank(rank()), 0};
  if (std::ranges::count(shape_, 0) > 0) return judge_placement();

  // Plain integers and one flag, since a caller may build its views anew for each launch.
  bool overflow = false;
  const auto product = [&overflow](std::int64_t a, std::int64_t b) {
    overflow |= __builtin_mul_overflow(a, b, &a);
    return a;
  };
  std::int64_t count = 1;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  std::optional<std::int64_t> next_row;
  for (int axis = rank(); axis-- > 0;) {
    const std::int64_t size = shape_[axis];
    const std::int64_t stride = strides_[axis];
    if (size == 1) continue;
    if (stride != count) traits_.bits |= Traits::not_contiguous;
    if (stride <= highest || lowest < 0) traits_.bits |= Traits::may_overlap_itself;
    if (axis == rank() - 1) {
      if (stride != 1) traits_.bits |= Traits::not_unit_stride | Traits::not_rows;
    } else {
      if (stride != next_row.value_or(stride)) traits_.bits |= Traits::not_rows;
      traits_.pitches |= static_cast<std::uint64_t>(product(stride, element_size()));
      next_row = product(stride, size);
    }
    count = product(count, size);
    std::int64_t& side = stride < 0 ? lowest : highest;
    overflow |= __builtin_add_overflow(side, product(size - 1, stride), &side);
  }
  const std::int64_t bytes = product(count, element_size());
  const std::int64_t begin = product(lowest, element_size());
  const std::int64_t last = product(highest, element_size());
  if (overflow || !within_limit(bytes) || !within_limit(begin) || !within_limit(last) ||
      !within_limit(last + element_size() - begin)) {
    throw invalid("a view must cover less than 2^61 bytes");
  }
  count_ = count;
  range_ = {begin, last + element_size()};
  if (lowest < INT32_MIN || highest > INT32_MAX) traits_.bits |= Traits::wide_offsets;
  judge_placement();
}

/// What does not follow from the shape and strides alone.
void View::judge_placement() {
  in_bounds_ = true;
  if (storage_ && !empty()) {
    // Unsigned, so that a start before the storage wraps round to a huge offset.
    const std::uintptr_t start =
        address() + range_.begin - reinterpret_cast<std::uintptr_t>(storage_->begin);
    in_bounds_ = range_.size() <= storage_->bytes &&
                 start <= static_cast<std::uintptr_t>(storage_->bytes - range_.size());
  }
  const bool misaligned = (address() & static_cast<std::uintptr_t>(element_size() - 1)) != 0;
  const bool irregular = empty() || data_ == nullptr || !in_bounds_ || conj_ || neg_ || misaligned;
  traits_.bits = (traits_.bits & ~Traits::irregular) | (irregular ? Traits::irregular : 0) |
                 (read_only_ ? Traits::read_only : 0);
}

View View::named(std::string name) && {
  name_ = std::move(name);
  return std::move(*this);
}

View View::on(Device device) const {
  View view = *this;
  view.device_ = device;
  return view;
}

View View::within(Storage storage) && {
  if (storage.bytes < 0) throw InvalidArgument(concat("a storage of ", storage.bytes, " bytes"));
  storage_ = storage;
  judge_placement();
  return std::move(*this);
}

View View::as_read_only() const {
  View view = *this;
  view.read_only_ = true;
  view.judge_placement();
  return view;
}

View View::conjugated() const {
  View view = *this;
  view.conj_ = !conj_ && info(dtype_).kind == DtypeKind::complex;
  view.judge_placement();
  return view;
}

View View::negated() const {
  View view = *this;
  view.neg_ = !neg_;
  view.judge_placement();
  return view;
}

View View::as_strided(Dims shape, Dims strides, std::int64_t offset) const {
  const Checked offset_bytes = checked_multiply(offset, element_size());
  if (!within_limit(offset_bytes)) {
    throw InvalidArgument(concat("an offset of ", offset, " elements is 2^61 bytes or more"));
  }
  View view = *this;
  // A slice of a null view stays null, or the `null` rule would miss it.
  if (data_ != nullptr) view.data_ = reinterpret_cast<void*>(address() + *offset_bytes);
  view.shape_ = std::move(shape);
  view.strides_ = std::move(strides);
  view.measure();
  return view;
}

View View::transposed(int axis_a, int axis_b) const {
  const int a = detail::require_axis(axis_a, *this);
  const int b = detail::require_axis(axis_b, *this);
  Dims shape = shape_;
  Dims strides = strides_;
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return as_strided(std::move(shape), std::move(strides));
}

View View::sliced(int axis, std::int64_t begin, std::int64_t end, std::int64_t step) const {
  axis = detail::require_axis(axis, *this);
  if (begin < 0 || end < begin || end > shape_[axis] || step < 1) {
    throw InvalidArgument(concat("cannot slice ", begin, ":", end, ":", step, " from axis ", axis,
                                 " of shape ", shape_text(shape_)));
  }
  Dims shape = shape_;
  Dims strides = strides_;
  shape[axis] = begin == end ? 0 : (end - begin - 1) / step + 1;
  if (empty() || begin == end) return as_strided(std::move(shape), std::move(strides));
  if (shape[axis] > 1) strides[axis] *= step;
  return as_strided(std::move(shape), std::move(strides), begin * strides_[axis]);
}

View View::reversed(int axis) const {
  axis = detail::require_axis(axis, *this);
  if (empty() || shape_[axis] == 1) return *this;
  Dims strides = strides_;
  strides[axis] = -strides[axis];
  return as_strided(shape_, std::move(strides), (shape_[axis] - 1) * strides_[axis]);
}

View View::expanded(const Dims& shape) const {
  const auto cannot_expand = [&] {
    return InvalidArgument(concat("cannot expand ", shape_text(shape_), " to ", shape_text(shape)));
  };
  if (shape.size() < shape_.size()) throw cannot_expand();
  const std::size_t new_axes = shape.size() - shape_.size();
  Dims strides;
  for (std::size_t axis = 0; axis < new_axes; ++axis) strides.push_back(0);
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    const bool kept = shape_[axis] == shape[new_axes + axis];
    if (!kept && shape_[axis] != 1) throw cannot_expand();
    strides.push_back(kept ? strides_[axis] : 0);
  }
  return as_strided(shape, std::move(strides));
}

std::string to_string(const View& view) {
  return concat(view.dtype(), " ", shape_text(view.shape()), ", strides ",
                detail::strides_text(view.strides()));
}

int detail::require_axis(int axis, const View& view) {
  if (const std::optional<int> found = find_axis(axis, view.rank())) return *found;
  throw InvalidArgument(concat("shape ", shape_text(view.shape()), " has no axis ", axis));
}

}  // namespace strideguard
