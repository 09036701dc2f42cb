#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <strideguard/ir/judge.hpp>

// A *size range* is a set of launches that differ only in their numbers, each of which is a formula
// in a few variables. A server makes such launches at every step, and one proof can cover them all.
//
// For example, two launches of `out[i] = x[i]` have n = 2000 on 4 blocks, and n = 3008 on 6. They
// suggest a range with two variables, v and g, in which n and the size of each tensor are 16 v, and
// the grid is g. The mask `i < n` keeps each access inside for any v and g.
//
// A range is only a guess. Nothing follows from it until judge_throughout() has proved it.

namespace strideguard::ir {

/// The numbers of a launch: the grid, and then each tensor's shape and strides or each integer.
using Numbers = std::vector<std::int64_t>;

Numbers numbers_of(const Triple& grid, std::span<const Argument> arguments);

/// One of those numbers throughout a range.
struct Formula {
  static constexpr std::size_t constant = SIZE_MAX;

  std::size_t variable = constant;
  std::int64_t factor = 0;  ///< The variable's factor, or else the constant.
  /// A grid may cut that product into tiles of this size, and have `per_tile` blocks for each.
  std::int64_t tile = 1;
  std::int64_t per_tile = 1;
  /// A grid may first take this off the product, as it does for n sequences with n + 1 boundaries.
  std::int64_t less = 0;

  bool varies() const { return variable != constant; }
  /// Its value if its variable has this one.
  std::int64_t at(std::int64_t value) const {
    return (varies() ? (factor * value - less + tile - 1) / tile : factor) * per_tile;
  }

  friend bool operator==(const Formula&, const Formula&) = default;
};

struct SizeRange {
  struct Variable {
    std::int64_t low;
    std::int64_t high;
    std::size_t number;  ///< One of the numbers that are multiples of it.
  };

  std::vector<Variable> variables;
  std::vector<Formula> formulas;  ///< One for each of the Numbers.
  /// For each argument, where its formulas start. It is only read for a tensor or an integer.
  std::vector<std::size_t> starts;

  /// The numbers must be of a launch with the same kinds of argument, and the same ranks.
  bool contains(const Numbers& numbers) const;
  std::int64_t highest(const Formula& formula) const {
    return formula.at(formula.varies() ? variables[formula.variable].high : 0);
  }
};

/// How many of the arguments' numbers differ between two launches. Nothing if no range can have
/// both. `arguments` are those of either launch.
std::optional<int> distance(const Numbers& first, const Numbers& second,
                            std::span<const Argument> arguments);

/// Some ranges that have two launches with a distance, the widest first. `arguments` are those of
/// the second.
std::vector<SizeRange> ranges_through(const Numbers& first, const Numbers& second,
                                      std::span<const Argument> arguments);

/// The judgement on all the launches of a range. `launch` is any one of them, and gives what they
/// have in common. Each pointer is proved `safe` in all of them, or else is `undecided` for a
/// reason that no size changes, such as a loaded index. Nothing if that cannot be shown.
std::optional<Judgement> judge_throughout(const Summary& summary, const Launch& launch,
                                          const SizeRange& range);

}  // namespace strideguard::ir
