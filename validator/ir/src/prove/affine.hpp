#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include <strideguard/ir/expression.hpp>

// Once a launch has fixed the scalars, nearly every offset is a sum of multiples of a few *atoms*:
// a block's id, a bit of a thread's, a loop's counter, or a quotient of those.

namespace strideguard::ir {

__extension__ using Wide = __int128;

template <class Integer>
constexpr Integer floor_divide(Integer dividend, Integer positive) {
  const Integer quotient = dividend / positive;
  return quotient * positive > dividend ? quotient - 1 : quotient;
}

/// Thrown for a number past 2^61, so that sums of a few never overflow.
struct TooLarge {};
inline constexpr std::int64_t largest = std::int64_t{1} << 61;

inline std::int64_t narrowed(Wide number) {
  if (number > largest || number < -largest) throw TooLarge{};
  return static_cast<std::int64_t>(number);
}

struct Range {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

using AtomId = std::uint32_t;

struct Term {
  AtomId atom;
  std::int64_t factor;

  friend bool operator==(const Term&, const Term&) = default;
};

/// A constant plus terms, in the order of their atoms. It refers to its Space's memory.
struct Affine {
  std::span<const Term> terms{};
  std::int64_t constant = 0;
  Range reach{};         ///< Of the terms, each taken alone. It means nothing if the form is open.
  bool is_open = false;  ///< Some atom may be anything.

  static Affine of(Wide number) { return {.constant = narrowed(number)}; }

  bool is_constant() const { return terms.empty(); }
  std::int64_t low() const { return constant + reach.low; }
  std::int64_t high() const { return constant + reach.high; }
  Affine plus(Wide number) const { return {terms, narrowed(constant + number), reach, is_open}; }
  std::int64_t factor_of(AtomId atom) const;
  /// How many times it holds all the terms of a form that has some; 0 if it does not.
  std::int64_t multiple_of(const Affine& part) const;
  /// What divides every factor; 0 for a constant.
  std::int64_t step() const;
  /// What divides the constant too.
  std::int64_t divisor() const;
};

/// Something to assume: that a form is not negative, or else that a node is true or false.
struct Premise {
  std::optional<Affine> inequality{};
  Id node = 0;
  bool holds = true;
};

struct Atom {
  enum class Kind : std::uint8_t {
    variable,    ///< `number` says which, as in a Point.
    thread_bit,  ///< Bit `bit` of such a variable.
    quotient,    ///< Of `first` by `number`, rounded down. The next atom is its remainder.
    remainder,
    laps,     ///< How often `first` has wrapped around, with `number` values to a lap.
    least,    ///< Of `first` and `second`.
    select,   ///< `first` if `node` is true, and otherwise `second`.
    bounded,  ///< The value of `node` divided by `number`, of which only the range is known.
    ratio,    ///< Likewise, and it is `second` divided by `first`.
    residue,  ///< Likewise, and it is what that leaves.
    open,
  };

  Kind kind = Kind::open;
  Range range{};
  std::int64_t number = 0;
  int bit = 0;
  Id node = 0;
  Affine first{};
  Affine second{};
};

/// The atoms of one launch, and arithmetic on forms of them. Any of it may throw TooLarge.
class Space {
 public:
  struct Division {
    Affine quotient;
    Affine remainder;
  };

  explicit Space(std::pmr::memory_resource& memory);

  std::pmr::memory_resource& memory() const { return memory_; }
  const Atom& operator[](AtomId atom) const { return atoms_[atom]; }
  std::size_t size() const { return atoms_.size(); }

  /// A constant, if it has only one value.
  Affine add(const Atom& atom);
  Affine affine_of(AtomId atom) const { return from_terms(std::array{Term{atom, 1}}, 0); }
  Affine from_terms(std::span<const Term> terms, Wide constant) const;

  /// left + factor * right
  Affine sum(const Affine& left, const Affine& right, std::int64_t factor = 1) const;
  Affine times(const Affine& affine, std::int64_t factor) const { return sum({}, affine, factor); }
  Affine without(const Affine& affine, AtomId atom) const;
  /// By what divides every factor. The constant is rounded down.
  Affine shrunk(const Affine& affine, std::int64_t divisor) const;
  /// The same claim, that the form is not negative, in its tightest terms.
  Affine tightened(const Affine& inequality) const {
    return shrunk(inequality, std::max<std::int64_t>(inequality.step(), 1));
  }
  /// Rounded down, by a positive number.
  Division divide(const Affine& dividend, std::int64_t divisor);

  /// The same number, with a quotient and remainder for each dividend in it that `atoms` divide.
  Affine in_digits(Affine affine, std::span<const AtomId> atoms) const;
  /// The atoms of these forms, and those that they are made of, in order.
  std::vector<AtomId> atoms_in(const Affine& affine, std::span<const Affine> more = {}) const;

 private:
  Affine keep(Term* terms, std::size_t count, Wide constant) const;
  Term* room_for(std::size_t count) const;
  Division divide_whole(const Affine& dividend, std::int64_t divisor);

  std::pmr::memory_resource& memory_;
  std::pmr::vector<Atom> atoms_;
};

bool operator==(const Affine& left, const Affine& right);

}  // namespace strideguard::ir
