#include "read/ptx/syntax.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <span>
#include <utility>

// The tokeniser and the parser of syntax.hpp. A token is a word, a string or one other character.
// A word may hold dots and double colons, so `ld.shared::cta.b32` is one token.

namespace strideguard::ir {
namespace {

using Tokens = std::span<const std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

bool is_name(std::string_view token) {
  return starts_word(token[0]) && !is_digit(token[0]) && token[0] != '.';
}

/// The length of the token at the start of a text.
std::size_t ptx_token_size(std::string_view text) {
  if (text[0] == '"') return std::min(text.find('"', 1), text.size() - 1) + 1;
  if (!starts_word(text[0])) return 1;
  if (text[0] == '$' && text.size() > 1 && is_digit(text[1]))
    return std::min(text.find_first_not_of("0123456789", 1), text.size());
  std::size_t size = 1;
  while (size < text.size()) {
    const bool is_qualified = text.substr(size).starts_with("::");
    if (!is_qualified && !starts_word(text[size])) break;
    size += is_qualified ? 2 : 1;
  }
  return size;
}

/// The value of a sum of products of literals, such as `+ 2 * 8 - 4`.
std::optional<std::int64_t> constant_of(Tokens tokens) {
  std::uint64_t sum = 0;
  std::uint64_t product = 1;
  bool wants_factor = true;
  for (const std::string_view token : tokens) {
    if (token == "+" || token == "-") {
      if (!wants_factor) sum += std::exchange(product, 1);
      if (token == "-") product = -product;
      wants_factor = true;
    } else if (token == "*" && !wants_factor) {
      wants_factor = true;
    } else if (const auto factor = literal_in(token); factor && wants_factor) {
      product *= *factor;
      wants_factor = false;
    } else {
      return std::nullopt;
    }
  }
  return wants_factor ? std::nullopt : std::optional(static_cast<std::int64_t>(sum + product));
}

int nesting_of(std::string_view token) {
  if (token == "[" || token == "{" || token == "(") return 1;
  return token == "]" || token == "}" || token == ")" ? -1 : 0;
}

/// The runs of tokens between the commas that are outside all brackets.
std::vector<Tokens> between_commas(Tokens tokens) {
  std::vector<Tokens> runs;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    depth += nesting_of(tokens[at]);
    if (depth != 0 || tokens[at] != ",") continue;
    runs.push_back(tokens.subspan(begin, at - begin));
    begin = at + 1;
  }
  if (!tokens.empty()) runs.push_back(tokens.subspan(begin));
  return runs;
}

PtxOperand named(std::string_view name) { return {PtxOperand::Kind::name, std::string(name)}; }

/// An operand that is no list and no address.
PtxOperand simple_operand(Tokens tokens) {
  if (tokens.size() == 1 && is_name(tokens[0])) return named(tokens[0]);
  if (tokens.size() == 2 && tokens[0] == "!" && is_name(tokens[1]))
    return {.kind = PtxOperand::Kind::name, .name = std::string(tokens[1]), .is_negated = true};
  if (const std::optional<std::int64_t> number = constant_of(tokens))
    return {.kind = PtxOperand::Kind::number, .number = *number};
  PtxOperand other;
  for (const std::string_view token : tokens) {
    if (is_name(token)) other.parts.push_back(named(token));
  }
  return other;
}

bool is_between(Tokens tokens, std::string_view open, std::string_view close) {
  return tokens.size() > 2 && tokens.front() == open && tokens.back() == close;
}

PtxOperand list_or_simple_operand(Tokens tokens) {
  if (!is_between(tokens, "{", "}")) return simple_operand(tokens);
  PtxOperand list{PtxOperand::Kind::list};
  for (const Tokens member : between_commas(tokens.subspan(1, tokens.size() - 2)))
    list.parts.push_back(simple_operand(member));
  return list;
}

PtxOperand operand_of(Tokens tokens) {
  if (std::ranges::count(tokens, "[") == 0) return list_or_simple_operand(tokens);
  PtxOperand address{.kind = PtxOperand::Kind::address, .parts = simple_operand(tokens).parts};
  if (!is_between(tokens, "[", "]") || !is_name(tokens[1])) return address;
  const std::vector<Tokens> runs = between_commas(tokens.subspan(1, tokens.size() - 2));
  const Tokens rest = runs[0].subspan(1);
  const std::optional<std::int64_t> displacement = rest.empty() ? 0 : constant_of(rest);
  if (!displacement) return address;
  address = {PtxOperand::Kind::address, std::string(tokens[1]), *displacement};
  for (const Tokens run : std::span(runs).subspan(1))
    address.parts.push_back(list_or_simple_operand(run));
  return address;
}

/// Adds the registers that a declaration lists.
std::optional<PtxStatement> with_registers(PtxStatement declaration, Tokens tokens) {
  declaration.kind = PtxStatement::Kind::declaration;
  for (const Tokens run : between_commas(tokens)) {
    const auto count = run.size() == 4 && run[1] == "<" ? literal_in(run[2]) : std::nullopt;
    if (run.size() != 1 && (!count || *count > INT32_MAX)) return std::nullopt;
    declaration.operands.push_back(named(run[0]));
    declaration.operands.back().number = static_cast<std::int64_t>(count.value_or(0));
  }
  return declaration;
}

/// Takes `.loc 1 7 29, function_name f, inlined_at 1 17 3` off the tokens. It has no semicolon.
std::optional<PtxStatement> take_place(Tokens& tokens) {
  const auto take_numbers = [&]() -> std::optional<PtxPlace> {
    std::array<std::int64_t, 3> numbers{};
    for (std::int64_t& number : numbers) {
      const auto literal = tokens.empty() ? std::nullopt : literal_in(tokens[0]);
      if (!literal || *literal > INT32_MAX) return std::nullopt;
      number = static_cast<std::int64_t>(*literal);
      tokens = tokens.subspan(1);
    }
    return PtxPlace{numbers[0], numbers[1], numbers[2]};
  };
  tokens = tokens.subspan(1);
  const std::optional<PtxPlace> place = take_numbers();
  if (!place) return std::nullopt;
  PtxStatement statement{.kind = PtxStatement::Kind::place, .place = *place};
  if (tokens.empty() || tokens[0] != ",") return statement;
  constexpr std::size_t max_tokens_before = 7;
  const Tokens start = tokens.first(std::min(tokens.size(), max_tokens_before));
  const auto keyword = std::ranges::find(start, "inlined_at");
  if (keyword == start.end()) return std::nullopt;
  tokens = tokens.subspan(keyword - start.begin() + 1);
  statement.inlined_at = take_numbers();
  return statement.inlined_at ? std::optional(statement) : std::nullopt;
}

/// The statement that these tokens make, without its semicolon.
std::optional<PtxStatement> statement_of(Tokens tokens) {
  PtxStatement statement;
  if (tokens[0] == "@") {
    const std::size_t size = tokens.size() > 1 && tokens[1] == "!" ? 2 : 1;
    if (tokens.size() < size + 2) return std::nullopt;
    statement.predicate = simple_operand(tokens.subspan(1, size));
    tokens = tokens.subspan(size + 1);
  }
  if (!starts_word(tokens[0][0])) return std::nullopt;
  const bool is_directive = tokens[0][0] == '.';
  do {
    for (std::string_view word = tokens[0]; !word.empty();) {
      const std::string_view part = word.substr(0, word.find('.'));
      if (!part.empty()) statement.opcode.emplace_back(part);
      word.remove_prefix(std::min(part.size() + 1, word.size()));
    }
    tokens = tokens.subspan(1);
  } while (!tokens.empty() && tokens[0][0] == '.');
  if (statement.opcode.empty()) return std::nullopt;
  if (is_directive && !statement.is("branchtargets")) {
    if (statement.is("reg")) return with_registers(std::move(statement), tokens);
    // Some other directives end with their line, and would swallow the next statement.
    const auto is = [&](std::string_view name) { return statement.is(name); };
    const bool is_inert =
        std::ranges::any_of(std::array{"pragma", "shared", "local", "param", "const", "global",
                                       "callprototype", "calltargets"},
                            is);
    return is_inert ? with_registers({}, {}) : std::nullopt;
  }
  for (const Tokens run : between_commas(tokens)) statement.operands.push_back(operand_of(run));
  return statement;
}

}  // namespace

std::vector<std::string_view> ptx_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  const auto skip_past = [&](std::string_view end) {
    const std::size_t at = text.find(end, 2);
    text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
  };
  while (!text.empty()) {
    if (text.starts_with("//")) {
      skip_past("\n");
    } else if (text.starts_with("/*")) {
      skip_past("*/");
    } else if (std::isspace(static_cast<unsigned char>(text[0])) != 0) {
      text.remove_prefix(1);
    } else {
      tokens.push_back(text.substr(0, ptx_token_size(text)));
      text.remove_prefix(tokens.back().size());
    }
  }
  return tokens;
}

std::optional<std::uint64_t> literal_in(std::string_view word) {
  if (word.ends_with('U')) word.remove_suffix(1);
  int base = word.starts_with('0') ? 8 : 10;
  if (word.size() > 2 && word[0] == '0' && !is_digit(word[1])) {
    const char letter = static_cast<char>(word[1] | 0x20);
    if (std::string_view("xbfd").find(letter) == std::string_view::npos) return std::nullopt;
    base = letter == 'b' ? 2 : 16;
    word.remove_prefix(2);
  }
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base);
  return error == std::errc{} && end == word.end() ? std::optional(number) : std::nullopt;
}

bool PtxStatement::has(std::string_view part) const { return std::ranges::count(opcode, part) > 0; }

bool PtxStatement::is(std::string_view start) const {
  for (const std::string& part : opcode) {
    if (start.substr(0, start.find('.')) != part) return false;
    if (start.size() == part.size()) return true;
    start.remove_prefix(part.size() + 1);
  }
  return false;
}

std::optional<std::vector<PtxStatement>> parse_ptx(std::string_view text) {
  using Kind = PtxStatement::Kind;
  const std::vector<std::string_view> all = ptx_tokens(text);
  std::vector<PtxStatement> statements;
  for (Tokens rest = all; !rest.empty();) {
    std::size_t size = 1;
    if (rest[0] == ".loc") {
      std::optional<PtxStatement> place = take_place(rest);
      if (!place) return std::nullopt;
      statements.push_back(std::move(*place));
      size = 0;
    } else if (rest[0] == "{" || rest[0] == "}") {
      statements.emplace_back().kind = rest[0] == "{" ? Kind::scope_begin : Kind::scope_end;
    } else if (rest.size() > 1 && rest[1] == ":") {
      statements.push_back({.kind = Kind::label, .opcode = {std::string(rest[0])}});
      size = 2;
    } else if (rest[0] != ";") {
      size = std::ranges::find(rest, ";") - rest.begin();
      std::optional<PtxStatement> statement = statement_of(rest.first(size));
      if (!statement) return std::nullopt;
      statements.push_back(std::move(*statement));
    }
    rest = rest.subspan(size);
  }
  return statements;
}

}  // namespace strideguard::ir
