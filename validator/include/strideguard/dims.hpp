#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <vector>

namespace strideguard {

/// Sizes or strides, one for each axis. Any rank; up to eight axes need no heap.
class Dims {
 public:
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  template <std::ranges::input_range Range>
    requires(!std::same_as<Range, Dims> && std::integral<std::ranges::range_value_t<Range>>)
  Dims(const Range& values) {
    for (const auto value : values) push_back(static_cast<std::int64_t>(value));
  }

  void push_back(std::int64_t value) {
    if (spilled_.empty() && local_size_ < local_.size()) {
      local_[local_size_++] = value;
      return;
    }
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(value);
  }

  std::size_t size() const { return spilled_.empty() ? local_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  const std::int64_t* begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  const std::int64_t* end() const { return begin() + size(); }
  std::int64_t operator[](std::size_t axis) const { return begin()[axis]; }
  std::int64_t& operator[](std::size_t axis) {
    return spilled_.empty() ? local_[axis] : spilled_[axis];
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, 8> local_{};
  std::size_t local_size_ = 0;
  std::vector<std::int64_t> spilled_;
};

}  // namespace strideguard
