#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

namespace strideguard {

/// Takes any integer type inside braces, where a size_t or an int would be a narrowing error.
struct AnyInteger {
  template <class Integer>
    requires std::integral<Integer> ||
             (std::is_enum_v<Integer> && std::convertible_to<Integer, int>)
  constexpr AnyInteger(Integer given) : value(static_cast<std::int64_t>(given)) {}

  std::int64_t value;
};

/// Sizes or strides, one for each axis. Any rank; up to eight axes need no heap.
class Dims {
 public:
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  Dims(std::initializer_list<AnyInteger> values) {
    for (const AnyInteger given : values) push_back(given.value);
  }
  template <std::ranges::input_range Range>
    requires(!std::same_as<Range, Dims> && std::integral<std::ranges::range_value_t<Range>>)
  Dims(const Range& values) {
    for (const auto value : values) push_back(static_cast<std::int64_t>(value));
  }

  Dims(const Dims&) = default;
  Dims& operator=(const Dims&) = default;
  Dims(Dims&& other) noexcept { *this = std::move(other); }
  Dims& operator=(Dims&& other) noexcept {
    size_ = std::exchange(other.size_, 0);
    local_ = other.local_;
    spilled_ = std::exchange(other.spilled_, {});
    return *this;
  }
  ~Dims() = default;

  void push_back(std::int64_t value) {
    if (size_ < local_.size()) {
      local_[size_] = value;
    } else {
      if (size_ == local_.size()) spilled_.assign(local_.begin(), local_.end());
      spilled_.push_back(value);
    }
    ++size_;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::int64_t* begin() const { return is_local() ? local_.data() : spilled_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  std::int64_t operator[](std::size_t axis) const { return begin()[axis]; }
  std::int64_t& operator[](std::size_t axis) { return is_local() ? local_[axis] : spilled_[axis]; }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  bool is_local() const { return __builtin_expect(size_ <= local_.size(), true); }

  std::size_t size_ = 0;
  std::array<std::int64_t, 8> local_{};
  std::vector<std::int64_t> spilled_;
};

}  // namespace strideguard
