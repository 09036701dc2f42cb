#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>
#include <strideguard/view.hpp>

#include "checked.hpp"

namespace strideguard {
namespace {

using detail::Checked;
using detail::checked_add;
using detail::checked_multiply;
using detail::concat;
using detail::shape_text;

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
  contiguous_ = true;
  in_bounds_ = true;
  if (std::ranges::count(shape_, 0) > 0) return;

  Checked count = 1;
  Checked lowest = 0;
  Checked highest = 0;
  for (int axis = rank(); axis-- > 0;) {
    if (shape_[axis] == 1) continue;
    contiguous_ = contiguous_ && strides_[axis] == count;
    count = checked_multiply(count, shape_[axis]);
    Checked& side = strides_[axis] < 0 ? lowest : highest;
    side = checked_add(side, checked_multiply(shape_[axis] - 1, strides_[axis]));
  }
  const Checked begin = checked_multiply(lowest, element_size());
  const Checked end = checked_multiply(checked_add(highest, 1), element_size());
  if (!within_limit(checked_multiply(count, element_size())) || !within_limit(begin) ||
      !within_limit(end) || !within_limit(*end - *begin)) {
    throw invalid("a view must cover less than 2^61 bytes");
  }
  count_ = *count;
  range_ = {*begin, *end};
  if (!storage_) return;
  // Unsigned, so that a start before the storage wraps round to a huge offset.
  const std::uintptr_t start =
      address() + range_.begin - reinterpret_cast<std::uintptr_t>(storage_->begin);
  in_bounds_ = range_.size() <= storage_->bytes &&
               start <= static_cast<std::uintptr_t>(storage_->bytes - range_.size());
}

View View::named(std::string name) const {
  View view = *this;
  view.name_ = std::move(name);
  return view;
}

View View::on(Device device) const {
  View view = *this;
  view.device_ = device;
  return view;
}

View View::within(Storage storage) const {
  if (storage.bytes < 0) throw InvalidArgument(concat("a storage of ", storage.bytes, " bytes"));
  View view = *this;
  view.storage_ = storage;
  view.measure();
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
