#include "values/elements.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace strideguard::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Calls visit(std::integral_constant), so that each memcpy is a plain move.
template <class Visit>
void with_size(std::int64_t size, const Visit& visit) {
  switch (size) {
    case 1:
      return visit(std::integral_constant<std::size_t, 1>());
    case 2:
      return visit(std::integral_constant<std::size_t, 2>());
    case 4:
      return visit(std::integral_constant<std::size_t, 4>());
    case 8:
      return visit(std::integral_constant<std::size_t, 8>());
    default:
      return visit(std::integral_constant<std::size_t, 16>());
  }
}

/// Replaces each word, taken as an unsigned number, with what `change` makes of it.
template <class Change>
void change_words(std::span<char> bytes, std::int64_t word_size, const Change& change) {
  with_size(word_size, [&](auto size) {
    constexpr std::size_t used = std::min<std::size_t>(size, 8);
    for (std::size_t at = 0; at < bytes.size(); at += used) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at], used);
      word = change(word, at / used);
      std::memcpy(&bytes[at], &word, used);
    }
  });
}

}  // namespace

bool has_values(const Dump& dump, const DumpTensor& tensor) {
  if (!tensor.strides || !tensor.dtype || !tensor.storage) return false;
  const DumpStorage& storage = dump.storages[*tensor.storage];
  if (!storage.read) return false;
  const View view = paper_view(dump, tensor);
  const std::int64_t start = tensor.offset * view.element_size();
  return view.empty() ||
         (start + view.byte_range().begin >= 0 && start + view.byte_range().end <= storage.bytes);
}

ViewKey view_key(const DumpTensor& tensor) {
  ViewKey key{static_cast<std::int64_t>(tensor.storage.value_or(SIZE_MAX)),
              static_cast<std::int64_t>(tensor.dtype.value_or(Dtype::bits8)), tensor.offset,
              (tensor.conj ? 1 : 0) + (tensor.neg ? 2 : 0)};
  key.insert(key.end(), tensor.shape.begin(), tensor.shape.end());
  if (tensor.strides) key.insert(key.end(), tensor.strides->begin(), tensor.strides->end());
  return key;
}

Elements::Elements(const Dump& dump, const DumpTensor& tensor, std::string_view storage,
                   Order order)
    : type_(info(*tensor.dtype)),
      swapped_(dump.storages[*tensor.storage].byte_order != std::endian::little && type_.size > 1),
      conj_(tensor.conj && type_.kind == DtypeKind::complex),
      neg_(tensor.neg),
      storage_(storage.data()),
      position_(tensor.offset * type_.size),
      done_(std::ranges::count(tensor.shape, 0) > 0) {
  std::vector<Axis> axes;
  for (std::size_t i = tensor.shape.size(); !done_ && i-- > 0;) {
    if (tensor.shape[i] == 1) continue;
    Axis axis{tensor.shape[i], (*tensor.strides)[i] * type_.size};
    if (order == Order::of_memory && axis.stride <= 0) {
      if (axis.stride == 0) continue;
      position_ += (axis.size - 1) * axis.stride;
      axis.stride = -axis.stride;
    }
    axes.push_back(axis);
  }
  if (order == Order::of_memory) std::ranges::stable_sort(axes, {}, &Axis::stride);
  for (const Axis& axis : axes) {
    if (!axes_.empty() && axis.stride == axes_.back().size * axes_.back().stride) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, type_.size});
}

std::int64_t Elements::count_in_memory(const DumpTensor& tensor) {
  if (std::ranges::count(tensor.shape, 0) > 0) return 0;
  std::int64_t count = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    if ((*tensor.strides)[i] != 0) count *= tensor.shape[i];
  }
  return count;
}

std::size_t Elements::read(std::span<char> space) {
  char* out = space.data();
  with_size(type_.size, [&](auto size) {
    for (auto room = static_cast<std::int64_t>(space.size() / size); room > 0 && !done_;) {
      const std::int64_t stride = axes_.front().stride;
      const std::int64_t steps = std::min(room, axes_.front().size - axes_.front().index);
      const char* const in = storage_ + position_;
      if (std::cmp_equal(stride, size()) && steps > 8) {
        std::memcpy(out, in, steps * size);
      } else {
        char* const first = out;
        for (std::int64_t i = 0; i < steps; ++i)
          std::memcpy(first + i * size, in + i * stride, size);
      }
      out += steps * size;
      room -= steps;
      advance(steps);
    }
  });
  const auto count = static_cast<std::size_t>(out - space.data());
  adjust(space.first(count));
  return count;
}

std::string_view Elements::next(std::span<char> space, std::size_t most) {
  const Axis& run = axes_.front();
  const std::size_t bytes = std::min<std::size_t>((run.size - run.index) * type_.size, most);
  if (done_ || swapped_ || conj_ || neg_ || run.stride != type_.size || bytes < space.size()) {
    return {space.data(), read(space)};
  }
  const std::string_view in_place(storage_ + position_, bytes);
  advance(static_cast<std::int64_t>(bytes) / type_.size);
  return in_place;
}

// By no more than is left of the fastest axis.
void Elements::advance(std::int64_t steps) {
  for (Axis& axis : axes_) {
    axis.index += steps;
    position_ += steps * axis.stride;
    if (axis.index < axis.size) return;
    position_ -= axis.size * axis.stride;
    axis.index = 0;
    steps = 1;
  }
  done_ = true;
}

void Elements::adjust(std::span<char> elements) const {
  const std::int64_t size = type_.kind == DtypeKind::complex ? type_.size / 2 : type_.size;
  const auto unused_bits = static_cast<int>(64 - 8 * size);
  if (swapped_) {
    change_words(elements, size, [=](std::uint64_t word, std::size_t) {
      return __builtin_bswap64(word) >> unused_bits;
    });
  }
  if (!neg_ && !conj_) return;
  const std::uint64_t sign = std::uint64_t{1} << (63 - unused_bits);
  // In an fnuz format, the code of -0 is NaN.
  const bool has_minus_zero = type_.format.specials != Specials::nan_negative_zero;
  change_words(elements, size, [&](std::uint64_t word, std::size_t index) {
    if (type_.is_integral()) return 0 - word;
    const bool flips = neg_ != (conj_ && index % 2 == 1);
    return flips && (has_minus_zero || (word & ~sign) != 0) ? word ^ sign : word;
  });
}

}  // namespace strideguard::detail
