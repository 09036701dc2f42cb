#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include <strideguard/detail/size_expression.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>

#include "checked.hpp"
#include "sizes.hpp"

namespace strideguard::detail {
namespace {

using Relation = SizeExpression::Relation;
using Step = SizeExpression::Step;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         static_cast<unsigned char>(c) >= 0x80;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  SizeExpression parse() && {
    constexpr auto relations =
        std::to_array<std::pair<std::string_view, Relation>>({{">=", Relation::at_least},
                                                              {"<=", Relation::at_most},
                                                              {"==", Relation::equal},
                                                              {">", Relation::above},
                                                              {"<", Relation::below}});
    for (const auto& [sign, relation] : relations) {
      if (!take(sign)) continue;
      expression_.relation = relation;
      break;
    }
    sum();
    if (!skip_spaces().empty()) fail("an operator (+, -, * or /)");
    return std::move(expression_);
  }

 private:
  void sum() {
    product();
    while (const char operation = take("+") ? '+' : take("-") ? '-' : '\0') {
      product();
      add({.operation = operation});
    }
  }

  void product() {
    operand();
    while (const char operation = take("*") ? '*' : take("//") || take("/") ? '/' : '\0') {
      operand();
      if (operation == '/' && expression_.steps.back() == Step{}) fail("a divisor other than 0");
      add({.operation = operation});
    }
  }

  void operand() {
    if (take("(")) {
      if (++brackets_ > SizeExpression::max_steps) too_long();
      sum();
      if (!take(")")) fail("\")\"");
      return;
    }
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_word));
    if (word.empty()) fail("a name or a number");
    Step step;
    if (!is_digit(word.front())) {
      step.name = word;
    } else if (const auto [end, error] = std::from_chars(word.begin(), word.end(), step.number);
               error != std::errc{} || end != word.end()) {
      fail("a name, or a number below 2^63,");
    }
    add(std::move(step));
    rest_.remove_prefix(word.size());
  }

  void add(Step step) {
    if (expression_.steps.size() == SizeExpression::max_steps) too_long();
    expression_.steps.push_back(std::move(step));
  }

  std::string_view skip_spaces() {
    while (rest_.starts_with(' ') || rest_.starts_with('\t')) rest_.remove_prefix(1);
    return rest_;
  }

  bool take(std::string_view sign) {
    if (!skip_spaces().starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw InvalidArgument(concat(excerpt(text_), " in its shape needs ", expected,
                                 rest_.empty() ? " at its end" : concat(" at ", excerpt(rest_))));
  }

  [[noreturn]] void too_long() const {
    throw InvalidArgument(concat(excerpt(text_), " in its shape has more than ",
                                 SizeExpression::max_steps, " parts"));
  }

  std::string_view text_;
  std::string_view rest_;
  std::size_t brackets_ = 0;
  SizeExpression expression_;
};

Checked apply(char operation, Checked a, Checked b) {
  if (operation == '+') return checked_add(a, b);
  if (operation == '-') return checked_add(a, checked_multiply(b, -1));
  if (operation == '*') return checked_multiply(a, b);
  if (!a || !b || *b <= 0) return std::nullopt;
  return *a / *b - (*a % *b < 0 ? 1 : 0);
}

/// With `guess` for any name that has no size.
Checked evaluate(const std::vector<Step>& steps, const Sizes& sizes, std::int64_t guess) {
  std::array<Checked, SizeExpression::max_steps> stack;
  std::size_t depth = 0;
  for (const Step& step : steps) {
    if (step.operation != 0) {
      --depth;
      stack[depth - 1] = apply(step.operation, stack[depth - 1], stack[depth]);
    } else if (step.name.empty()) {
      stack[depth++] = step.number;
    } else {
      const Sizes::Binding* binding = sizes.find(step.slot);
      stack[depth++] = binding != nullptr ? binding->size : guess;
    }
  }
  return stack.front();
}

bool is_unknown(const Step& step, const Sizes& sizes) {
  return !step.name.empty() && sizes.find(step.slot) == nullptr;
}

}  // namespace

SizeExpression SizeExpression::parse(std::string_view text) { return Parser(text).parse(); }

std::optional<std::int64_t> SizeExpression::bare_number() const {
  if (relation != Relation::equal || steps.size() != 1 || !steps[0].name.empty()) return {};
  return steps[0].number;
}

bool SizeExpression::is_known(const Sizes& sizes) const {
  return std::ranges::none_of(steps, [&](const Step& step) { return is_unknown(step, sizes); });
}

std::optional<std::int64_t> SizeExpression::value(const Sizes& sizes) const {
  return evaluate(steps, sizes, 0);
}

bool SizeExpression::admits(std::int64_t size, std::int64_t value) const {
  if (size == value) return relation != Relation::above && relation != Relation::below;
  return size > value ? relation == Relation::at_least || relation == Relation::above
                      : relation == Relation::at_most || relation == Relation::below;
}

std::optional<SizeExpression::Solution> SizeExpression::solve(std::int64_t size,
                                                              const Sizes& sizes) const {
  const auto unknown = [&](const Step& step) { return is_unknown(step, sizes); };
  if (relation != Relation::equal || std::ranges::count_if(steps, unknown) != 1 ||
      std::ranges::count(steps, '/', &Step::operation) > 0) {
    return std::nullopt;
  }
  const Checked at_zero = evaluate(steps, sizes, 0);
  const Checked slope = apply('-', evaluate(steps, sizes, 1), at_zero);
  const Checked rise = apply('-', size, at_zero);
  if (!slope || !rise || *slope == 0 || *rise == INT64_MIN) return std::nullopt;
  const bool solvable = *rise % *slope == 0 && *rise / *slope >= 0;
  return Solution{std::ranges::find_if(steps, unknown)->slot,
                  solvable ? Checked(*rise / *slope) : std::nullopt};
}

}  // namespace strideguard::detail
