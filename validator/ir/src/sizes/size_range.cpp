#include <algorithm>
#include <numeric>

#include <strideguard/ir/size_range.hpp>

#include "limits.hpp"
#include "prove/affine.hpp"

// Guesses ranges from two launches. A number that is the same in both is taken for a constant, and
// numbers that have grown in the same ratio for multiples of one variable. A wrong guess costs
// time and nothing else: its proof fails, or later launches fall outside it.

namespace strideguard::ir {
namespace {

constexpr std::size_t grid_numbers = std::tuple_size_v<Triple>;

std::size_t count_of_numbers(const Argument& argument) {
  if (argument.view != nullptr) return 2 * argument.view->shape().size();
  return argument.kind == Argument::Kind::integer ? 1 : 0;
}

std::int64_t count_tiles(std::int64_t size, std::int64_t tile) { return (size + tile - 1) / tile; }

class RangeGuess {
 public:
  RangeGuess(const Numbers& first, const Numbers& second, std::span<const Argument> arguments)
      : first_(first), second_(second) {
    for (const std::int64_t number : second) range_.formulas.push_back({.factor = number});
    std::size_t start = grid_numbers;
    for (const Argument& argument : arguments) {
      range_.starts.push_back(start);
      start += count_of_numbers(argument);
    }
    for (std::size_t number = grid_numbers; number < second.size(); ++number) add_variable(number);
  }

  /// Takes each axis of the grid that is no multiple of a variable for a count of tiles, or of the
  /// gaps between boundaries, if it fits one. False if none does.
  bool tile_the_grid() {
    bool has_tiles = false;
    for (std::size_t axis = 0; axis < grid_numbers; ++axis) {
      for (std::size_t size = grid_numbers; size < second_.size() && is_left(axis); ++size)
        has_tiles |= try_tiles(axis, size) || try_gaps(axis, size);
    }
    return has_tiles;
  }

  /// The range in which each variable goes up to `growth` times the larger of its two values, and
  /// down as far. The axes of the grid that have no formula yet may be anything in between.
  SizeRange widened(std::int64_t growth) const {
    RangeGuess whole = *this;
    for (std::size_t axis = 0; axis < grid_numbers; ++axis) whole.add_variable(axis);
    for (SizeRange::Variable& variable : whole.range_.variables) {
      // A size of 1 is a case of its own, since its stride may be anything.
      const std::int64_t factor = whole.range_.formulas[variable.number].factor;
      const std::int64_t least = variable.number >= grid_numbers && factor == 1 ? 2 : 1;
      variable.low = growth > 2 ? least : std::max(variable.low / growth, least);
      variable.high *= growth;
    }
    whole.keep_numbers_small();
    return whole.range_;
  }

 private:
  bool is_left(std::size_t number) const {
    return first_[number] != second_[number] && !range_.formulas[number].varies();
  }

  /// Gives a number a variable, which it shares with all that have grown in the same ratio.
  void add_variable(std::size_t number) {
    if (!is_left(number)) return;
    std::vector<std::size_t> alike;
    std::int64_t before = 0;
    std::int64_t after = 0;
    for (std::size_t other = 0; other < second_.size(); ++other) {
      if (!is_left(other) || first_[other] * second_[number] != second_[other] * first_[number])
        continue;
      alike.push_back(other);
      before = std::gcd(before, first_[other]);
      after = std::gcd(after, second_[other]);
    }
    // A compiler that is told of a multiple of 16 makes wide accesses, whose proof needs that too.
    constexpr std::int64_t widest_vector = 16;
    const std::int64_t unit =
        number < grid_numbers ? 1 : std::gcd(std::gcd(before, after), widest_vector);
    for (const std::size_t other : alike)
      range_.formulas[other] = {range_.variables.size(), second_[other] / after * unit};
    const auto smallest = std::ranges::min(
        alike, {}, [&](std::size_t each) { return std::pair(each < grid_numbers, second_[each]); });
    range_.variables.push_back(
        {std::min(before, after) / unit, std::max(before, after) / unit, smallest});
  }

  bool try_tiles(std::size_t axis, std::size_t size) {
    constexpr std::int64_t largest_tile = 1 << 16;
    const Formula& whole = range_.formulas[size];
    for (std::int64_t tile = largest_tile; tile > 1 && whole.varies(); tile /= 2) {
      const std::int64_t per_tile = second_[axis] / count_tiles(second_[size], tile);
      if (second_[axis] == per_tile * count_tiles(second_[size], tile) &&
          first_[axis] == per_tile * count_tiles(first_[size], tile)) {
        range_.formulas[axis] = {whole.variable, whole.factor, tile, per_tile};
        return true;
      }
    }
    return false;
  }

  bool try_gaps(std::size_t axis, std::size_t size) {
    const Formula& whole = range_.formulas[size];
    if (!whole.varies()) return false;
    const std::int64_t per_gap = second_[axis] / (second_[size] - 1);
    if (second_[axis] != per_gap * (second_[size] - 1) ||
        first_[axis] != per_gap * (first_[size] - 1))
      return false;
    range_.formulas[axis] = {whole.variable, whole.factor, 1, per_gap, 1};
    return true;
  }

  /// Lowers each variable's limit until every number fits 32 bits, and the grid fits a GPU.
  void keep_numbers_small() {
    for (std::size_t number = 0; number < second_.size(); ++number) {
      const Formula& formula = range_.formulas[number];
      if (!formula.varies()) continue;
      const std::int64_t most = number < grid_numbers ? max_blocks[number] : INT32_MAX;
      std::int64_t& high = range_.variables[formula.variable].high;
      high = std::min(high, most / formula.per_tile * formula.tile / formula.factor);
    }
  }

  const Numbers& first_;
  const Numbers& second_;
  SizeRange range_;
};

/// By how much the tensors can grow, and leave their offsets room in 32 bits.
std::int64_t room_to_grow(const Numbers& first, const Numbers& second,
                          std::span<const Argument> arguments) {
  constexpr std::int64_t max_bytes = std::int64_t{1} << 30;
  std::int64_t growth = limits::growth;
  std::size_t start = grid_numbers;
  for (const Argument& argument : arguments) {
    for (int axis = 0; argument.view != nullptr && axis < argument.view->rank(); ++axis) {
      const std::int64_t before = first[start + axis];
      const std::int64_t after = second[start + axis];
      if (before == after) continue;
      const std::int64_t bytes = std::max<std::int64_t>(argument.view->byte_range().size(), 1);
      growth = std::min(growth, max_bytes / bytes * after / std::max(before, after));
    }
    start += count_of_numbers(argument);
  }
  return std::max<std::int64_t>(growth, 1);
}

}  // namespace

Numbers numbers_of(const Triple& grid, std::span<const Argument> arguments) {
  std::size_t count = grid_numbers;
  for (const Argument& argument : arguments) count += count_of_numbers(argument);
  Numbers numbers(count);
  auto next = std::ranges::copy(grid, numbers.begin()).out;
  for (const Argument& argument : arguments) {
    if (argument.view != nullptr) {
      next = std::ranges::copy(argument.view->shape(), next).out;
      next = std::ranges::copy(argument.view->strides(), next).out;
    } else if (argument.kind == Argument::Kind::integer) {
      *next++ = argument.integer;
    }
  }
  return numbers;
}

bool SizeRange::contains(const Numbers& numbers) const {
  for (std::size_t number = 0; number < formulas.size(); ++number) {
    const Formula& formula = formulas[number];
    std::int64_t value = 0;
    if (formula.varies()) {
      const Variable& variable = variables[formula.variable];
      value = numbers[variable.number] / formulas[variable.number].factor;
      if (value < variable.low || value > variable.high) return false;
    }
    if (formula.at(value) != numbers[number]) return false;
  }
  return true;
}

std::optional<int> distance(const Numbers& first, const Numbers& second,
                            std::span<const Argument> arguments) {
  int differing = 0;
  for (std::size_t number = 0; number < second.size(); ++number) {
    const auto [low, high] = std::minmax(first[number], second[number]);
    if (low == high) continue;
    if (low < (number < grid_numbers ? 1 : 2) || high > INT32_MAX) return std::nullopt;
    if (number >= grid_numbers) ++differing;
  }
  std::size_t start = grid_numbers;
  for (const Argument& argument : arguments) {
    int axes = 0;
    for (int axis = 0; argument.view != nullptr && axis < argument.view->rank(); ++axis)
      axes += first[start + axis] != second[start + axis] ? 1 : 0;
    if (axes > 1) return std::nullopt;
    start += count_of_numbers(argument);
  }
  return differing;
}

std::vector<SizeRange> ranges_through(const Numbers& first, const Numbers& second,
                                      std::span<const Argument> arguments) {
  const RangeGuess any_grid(first, second, arguments);
  RangeGuess tiled = any_grid;
  const bool has_tiles = tiled.tile_the_grid();
  std::vector<SizeRange> ranges;
  const auto add = [&](std::int64_t growth) {
    ranges.push_back(any_grid.widened(growth));
    if (has_tiles) ranges.push_back(tiled.widened(growth));
  };
  const std::int64_t room = room_to_grow(first, second, arguments);
  add(room);
  // A tensor of a fixed size, such as a cache, may put an end to the wider range.
  if (room > 2) add(2);
  std::erase_if(ranges, [&](const SizeRange& range) { return !range.contains(second); });
  return ranges;
}

}  // namespace strideguard::ir
