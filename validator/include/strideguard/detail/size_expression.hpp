#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strideguard::detail {

class Sizes;

/// What an entry of a shape asks of an axis: "n", "n + 1", "(n + 7) / 8", ">= 2 * n".
/// Division rounds down.
struct SizeExpression {
  enum class Relation : std::uint8_t { equal, at_least, at_most, above, below };

  /// One step in postfix order: an operator, or else a name, or else a number.
  struct Step {
    char operation = 0;
    std::string name{};
    int slot = -1;  ///< Set by Contract: equal names get equal slots.
    std::int64_t number = 0;

    bool operator==(const Step&) const = default;
  };

  static constexpr std::size_t max_steps = 32;

  /// Throws InvalidArgument, which says what is wrong with the text.
  static SizeExpression parse(std::string_view text);

  /// The slot, if the whole expression is one name; else -1.
  int bare_slot() const {
    return relation == Relation::equal && steps.size() == 1 ? steps.front().slot : -1;
  }
  /// The number, if the whole expression is one.
  std::optional<std::int64_t> bare_number() const;

  /// Whether every name has a size.
  bool is_known(const Sizes& sizes) const;
  /// For a known expression. Nothing if it overflows or divides by zero.
  std::optional<std::int64_t> value(const Sizes& sizes) const;
  bool admits(std::int64_t size, std::int64_t value) const;

  struct Solution {
    int slot;
    std::optional<std::int64_t> size;  ///< Nothing if no size will do.
  };
  /// What an axis of this size makes of the one unknown name, if the expression is linear in it.
  std::optional<Solution> solve(std::int64_t size, const Sizes& sizes) const;

  bool operator==(const SizeExpression&) const = default;

  Relation relation = Relation::equal;
  std::vector<Step> steps;
};

}  // namespace strideguard::detail
