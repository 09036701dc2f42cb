#include "python_literal.hpp"

#include <charconv>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source) {}

  Literal whole() {
    Literal literal = value(0);
    skip_space();
    if (!rest_.empty()) unexpected();
    return literal;
  }

 private:
  Literal value(int depth) {
    if (depth > limits::nesting) {
      fail("the .npy header is nested more than ", limits::nesting, " deep");
    }
    if (take("{")) return items(Literal::Kind::dict, "}", depth);
    if (take("(")) return items(Literal::Kind::sequence, ")", depth);
    if (take("[")) return items(Literal::Kind::sequence, "]", depth);
    if (take("True")) return {.kind = Literal::Kind::boolean, .integer = 1};
    if (take("False")) return {.kind = Literal::Kind::boolean};
    take("u");  // Python 2 marks its text.
    return rest_.starts_with('\'') || rest_.starts_with('"') ? text() : integer();
  }

  Literal items(Literal::Kind kind, std::string_view closer, int depth) {
    const std::string_view from_opener(rest_.begin() - 1, rest_.end());
    Literal literal{.kind = kind};
    while (!take(closer)) {
      literal.items.push_back(value(depth + 1));
      if (kind == Literal::Kind::dict) {
        if (!take(":")) unexpected();
        literal.items.push_back(value(depth + 1));
      }
      if (!take(",") && !rest_.starts_with(closer)) unexpected();
    }
    literal.text = from_opener.substr(0, from_opener.size() - rest_.size());
    return literal;
  }

  Literal text() {
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_.front()) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) unexpected();
    Literal literal{.kind = Literal::Kind::text, .text = rest_.substr(1, end - 1)};
    rest_.remove_prefix(end + 1);
    return literal;
  }

  Literal integer() {
    Literal literal;
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), literal.integer);
    if (error != std::errc()) unexpected();
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 again.
    return literal;
  }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void unexpected() const {
    fail("the .npy header is malformed at ", excerpt(rest_.substr(0, 20)));
  }

  std::string_view rest_;
};

}  // namespace

Literal parse_literal(std::string_view source) { return Parser(source).whole(); }

}  // namespace strideguard::detail
