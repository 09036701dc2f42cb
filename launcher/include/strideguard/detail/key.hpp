#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

namespace strideguard::detail {

/// The words that something is looked up by at each launch. A usual one needs no heap.
class Key {
 public:
  template <class... Words>
  void add(Words... words) {
    if (size_ + sizeof...(words) > stack_.size()) [[unlikely]]
      spill();
    std::uint64_t* next = &stack_[size_];
    ((*next++ = static_cast<std::uint64_t>(words)), ...);
    size_ += sizeof...(words);
  }

  /// Once every word is added.
  std::string_view bytes() {
    if (spilled_.empty()) [[likely]]
      return last_words();
    spill();
    return spilled_;
  }

 private:
  [[gnu::noinline]] void spill() {
    spilled_.append(last_words());
    size_ = 0;
  }
  std::string_view last_words() const {
    return {reinterpret_cast<const char*>(stack_.data()), size_ * sizeof(stack_[0])};
  }

  std::uint32_t size_ =
      0;  ///< Unlike a word, so that storing one does not make the compiler reload it.
  std::string spilled_;
  std::array<std::uint64_t, 512> stack_;
};

/// Values by key. With more than `Limit` it forgets them all, to be made again as they are needed.
template <class T, std::size_t Limit>
class Cache {
 public:
  /// Null if there is none.
  std::shared_ptr<T> find(std::string_view key) {
    return peek(key) != nullptr ? latest_->second : nullptr;
  }

  /// The same, for a caller that is done with the value before the cache changes.
  T* peek(std::string_view key) {
    if (latest_ == nullptr || latest_->first != key) {  // Launches often come alike in a row.
      const auto found = known_.find(key);
      if (found == known_.end()) return nullptr;
      latest_ = &*found;
    }
    return latest_->second.get();
  }

  std::shared_ptr<T> keep(std::string_view key, std::shared_ptr<T> value) {
    if (known_.size() == Limit) clear();
    return known_[std::string(key)] = std::move(value);
  }

  void clear() {
    latest_ = nullptr;
    known_.clear();
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  std::unordered_map<std::string, std::shared_ptr<T>, Hash, std::equal_to<>> known_;
  const std::pair<const std::string, std::shared_ptr<T>>* latest_ = nullptr;
};

}  // namespace strideguard::detail
