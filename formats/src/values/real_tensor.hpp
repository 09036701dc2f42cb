#pragma once

#include <array>

#include <strideguard/difference.hpp>

#include "values/elements.hpp"
#include "values/numbers.hpp"

namespace strideguard::detail {

/// A tensor as real numbers, which a complex one has two of for each element.
class RealTensor {
 public:
  explicit RealTensor(const StoredTensor& stored) : stored_(stored), shape_(stored.tensor.shape) {
    const Dtype own = *stored.tensor.dtype;
    dtype_ = own == Dtype::complex32    ? Dtype::float16
             : own == Dtype::complex64  ? Dtype::float32
             : own == Dtype::complex128 ? Dtype::float64
                                        : own;
    if (dtype_ != own) shape_.push_back(2);
    count_ = paper_view(stored.dump, stored.tensor).count() * (dtype_ != own ? 2 : 1);
  }

  Dtype dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  std::int64_t count() const { return count_; }

  Elements elements() const {
    return {stored_.dump, stored_.tensor, stored_.storage, Elements::Order::of_indices};
  }

  Dims index_at(std::int64_t position) const {
    Dims index = shape_;
    for (std::size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis]) {
      index[axis] = position % shape_[axis];
    }
    return index;
  }

  /// By its row-major position.
  Number at(std::int64_t position) const {
    const DumpTensor& tensor = stored_.tensor;
    const Dims index = index_at(position);
    DumpTensor one{.dtype = tensor.dtype,
                   .strides = Dims(),
                   .offset = tensor.offset,
                   .storage = tensor.storage,
                   .conj = tensor.conj,
                   .neg = tensor.neg};
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      one.offset += index[axis] * (*tensor.strides)[axis];
    }
    std::array<char, 16> bytes{};
    Elements(stored_.dump, one, stored_.storage, Elements::Order::of_indices).read(bytes);
    const std::int64_t part = dtype_ != tensor.dtype ? position % 2 : 0;
    return number_at({&bytes[part * info(dtype_).size], 8}, dtype_, std::endian::little);
  }

 private:
  StoredTensor stored_;
  Dims shape_;
  Dtype dtype_;
  std::int64_t count_;
};

}  // namespace strideguard::detail
