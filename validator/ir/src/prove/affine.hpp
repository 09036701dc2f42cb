#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include <strideguard/ir/expression.hpp>

// Affine expressions, on which the proof works because machine arithmetic is too hard to bound
// directly. Once a launch has fixed the scalars, nearly every offset is a constant plus multiples
// of a few *atoms*: a block's id, a bit of a thread's id or a loop's counter.
//
// What is not linear, such as a quotient or a minimum, becomes an atom too, which remembers its
// operands. Polyhedral compilers call such expressions quasi-affine. Each atom has a range, so
// interval arithmetic gives each expression a first bound.
//
// For example, with b in 0..3 and t in 0..127, `2048 b + 16 t` lies in 0..8176.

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

/// An affine expression: a constant plus terms, in the order of their atoms. The terms lie in the
/// memory of a Space.
struct Affine {
  std::span<const Term> terms{};
  std::int64_t constant = 0;
  Range reach{};         ///< The range of the terms' sum. It means nothing if `is_open`.
  bool is_open = false;  ///< Some atom may be anything.

  static Affine of(Wide number) { return {.constant = narrowed(number)}; }

  bool is_constant() const { return terms.empty(); }
  std::int64_t low() const { return constant + reach.low; }
  std::int64_t high() const { return constant + reach.high; }
  Affine plus(Wide number) const { return {terms, narrowed(constant + number), reach, is_open}; }
  std::int64_t factor_of(AtomId atom) const;
  /// The k for which this expression contains k times each term of `part`, or 0 if there is none.
  /// `part` must not be constant.
  std::int64_t multiple_of(const Affine& part) const;
  /// The greatest common divisor of the factors, or 0 for a constant.
  std::int64_t step() const;
  /// The greatest common divisor of the factors and the constant.
  std::int64_t divisor() const;
};

/// A variable of the affine expressions, with its range and what it stands for.
struct Atom {
  enum class Kind : std::uint8_t {
    variable,    ///< An id or a counter. `number` is its place in a Point.
    thread_bit,  ///< Bit `bit` of such a variable.
    quotient,    ///< `first` divided by `number`, rounded down. The next atom is its remainder.
    remainder,
    laps,     ///< How often `first` has wrapped around, with `number` values to a lap.
    least,    ///< The minimum of `first` and `second`.
    select,   ///< `first` if `node` is true, and otherwise `second`.
    bounded,  ///< The value of `node` divided by `number`, of which only the range is known.
    ratio,    ///< A bounded atom whose node is `second` divided by `first`.
    residue,  ///< A bounded atom whose node is the remainder of that division.
    size,     ///< A variable of a size range, which is positive.
    product,  ///< A bounded atom that is `first` times the size `second`.
    open,     ///< Any integer, such as one that is loaded.
  };

  Kind kind = Kind::open;
  Range range{};
  std::int64_t number = 0;
  int bit = 0;
  Id node = 0;
  Affine first{};
  Affine second{};
};

/// The atoms of one launch, and arithmetic on affine expressions in them. Any operation may throw
/// TooLarge.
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

  /// Adds an atom and returns it as an expression. An atom with only one value becomes a constant.
  Affine add(const Atom& atom);
  Affine affine_of(AtomId atom) const { return from_terms(std::array{Term{atom, 1}}, 0); }
  Affine from_terms(std::span<const Term> terms, Wide constant) const;

  /// left + factor * right
  Affine sum(const Affine& left, const Affine& right, std::int64_t factor = 1) const;
  Affine times(const Affine& affine, std::int64_t factor) const { return sum({}, affine, factor); }
  Affine without(const Affine& affine, AtomId atom) const;
  /// The expression divided by a common divisor of its factors. The constant is rounded down.
  Affine shrunk(const Affine& affine, std::int64_t divisor) const;
  /// The inequality `expression >= 0` in lowest terms: 7 - 4 a >= 0 becomes 1 - a >= 0.
  Affine tightened(const Affine& inequality) const {
    return shrunk(inequality, std::max<std::int64_t>(inequality.step(), 1));
  }
  /// The inequality that holds just where this one fails: a - 3 >= 0 becomes 2 - a >= 0.
  Affine negation(const Affine& inequality) const { return times(inequality, -1).plus(-1); }
  /// Division by a positive number, rounded down. It may add atoms.
  Division divide(const Affine& dividend, std::int64_t divisor);

  /// The same number, with each dividend of a quotient in `atoms` written in its digits. If q and r
  /// are i / 8 and i % 8, then 4 i becomes 32 q + 4 r.
  Affine in_digits(Affine affine, std::span<const AtomId> atoms) const;
  /// The atoms of these expressions, and those that they are made of, in order.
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
