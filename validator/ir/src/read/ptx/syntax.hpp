#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Splits a piece of PTX into statements, and each statement into its predicate, opcode and
// operands. Comments and line ends are white space to ptxas, so the text cannot be read by lines.
//
// The method is a tokeniser and a recursive-descent parser, which know the meaning of no opcode.
// For example,
//   again: @!p ld.global.v2.b32 { $0, $1 }, [ $2 + 2 * 8 ];
// is a label and an instruction. The opcode has 4 parts, and the operands are a list of 2 names and
// an address with the name $2 and the number 16.

namespace strideguard::ir {

struct PtxOperand {
  enum class Kind : std::uint8_t { name, number, list, address, other };

  Kind kind = Kind::other;
  std::string name{};       ///< A register or a symbol, which may be the base of an address.
  std::int64_t number = 0;  ///< A constant, or the displacement of an address.
  bool is_negated = false;
  /// The members of a list, or what follows an address inside its brackets. An operand of no known
  /// shape has here each name that it mentions. An address of no known shape has no `name` either.
  std::vector<PtxOperand> parts{};
};

/// A place in the source, as `.loc` gives it.
struct PtxPlace {
  std::int64_t file = 0;
  std::int64_t line = 0;
  std::int64_t column = 0;

  friend auto operator<=>(const PtxPlace&, const PtxPlace&) = default;
};

struct PtxStatement {
  enum class Kind : std::uint8_t { instruction, label, declaration, place, scope_begin, scope_end };

  Kind kind = Kind::instruction;
  std::optional<PtxOperand> predicate{};
  std::vector<std::string> opcode{};  ///< The parts between its dots. A label has its name here.
  /// A declaration has its registers here. For `r<3>`, which is r0, r1 and r2, the number is 3.
  std::vector<PtxOperand> operands{};
  PtxPlace place{};
  std::optional<PtxPlace> inlined_at{};

  /// Whether one part of the opcode is this word.
  bool has(std::string_view part) const;
  /// Whether the opcode starts with these whole parts, such as "cp.async".
  bool is(std::string_view start) const;
};

/// The words, strings and other characters of a text, without its comments.
std::vector<std::string_view> ptx_tokens(std::string_view text);

/// The value of a literal, which is spelt as in C. For a float such as 0f3F800000, its bits.
std::optional<std::uint64_t> literal_in(std::string_view word);

/// The statements of a text. Nothing if it cannot be told where each of them ends.
std::optional<std::vector<PtxStatement>> parse_ptx(std::string_view text);

}  // namespace strideguard::ir
