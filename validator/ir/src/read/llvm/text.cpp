#include "read/llvm/text.hpp"

#include <algorithm>
#include <cctype>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/summary.hpp>

#include "limits.hpp"

// The tokeniser and the rewrites of text.hpp. This also refuses text of more than 32 MiB, and text
// with more than 200 brackets open at once, which could overflow the parser's stack.

namespace strideguard::ir {
namespace {

bool is_in_word(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '.' ||
         c == '_' || c == '-' || c == '+' || c == '%' || c == '@' || c == '!' || c == '$' ||
         c == '#';
}

bool is_float(std::string_view word) {
  const bool is_signed = word.starts_with('+') || word.starts_with('-');
  if (is_signed) word.remove_prefix(1);
  if (word.empty()) return false;
  if (is_signed && (word == "inf" || word.ends_with("nan"))) return true;
  return word.starts_with("f0x") || (std::isdigit(static_cast<unsigned char>(word[0])) != 0 &&
                                     word.find('.') != std::string_view::npos);
}

/// The length of the string, comment, word or single character at the start of a line's rest.
std::size_t token_size(std::string_view rest) {
  if (rest[0] == '"') return std::min(rest.find('"', 1), rest.size() - 1) + 1;
  if (rest[0] == ';') return rest.size();
  const std::size_t size = std::ranges::find_if_not(rest, is_in_word) - rest.begin();
  // A NaN may have a payload in parentheses.
  const bool has_payload =
      rest.substr(0, size).ends_with("nan") && rest.substr(size).starts_with("(0x");
  return has_payload ? std::min(rest.find(')'), rest.size() - 1) + 1
                     : std::max<std::size_t>(size, 1);
}

/// Appends an attribute group with only `nounwind` and its quoted attributes. Those are the
/// target's own, and any version of LLVM parses them. A group also keeps `memory(none)` unless it
/// is convergent, since nothing else says that an intrinsic which is newer than LLVM is arithmetic.
void append_attributes(std::string_view line, std::string& text) {
  const std::size_t quote = line.find('"');
  text += line.substr(0, line.find('{'));
  const auto has = [&](std::string_view attribute) { return line.find(attribute) < quote; };
  text += has(" memory(none)") && !has(" convergent") ? "{ nounwind memory(none) " : "{ nounwind ";
  text += quote == std::string_view::npos ? "}" : line.substr(quote);
}

/// The line without its debug location, unless it may be an access or an escape. Only those need
/// their source line, and the other locations take a fifth of the time of parsing.
std::string_view without_location(std::string_view line) {
  const std::size_t comma = line.rfind(',');
  const bool ends_with_one =
      comma != std::string_view::npos && line.substr(comma).starts_with(", !dbg !");
  if (!ends_with_one || !line.starts_with("  %")) return line;
  const bool may_matter =
      line.find("ptr") != std::string_view::npos || (line.find("call ") != std::string_view::npos &&
                                                     line.find("@llvm.") == std::string_view::npos);
  return may_matter ? line : line.substr(0, comma);
}

/// The start of a line, such as "  %5 = ", if it takes a float out of a wgmma's accumulator. Each
/// such line spells out the whole type, and together they can be two thirds of the text.
std::string_view accumulator_read(std::string_view line) {
  constexpr std::string_view start =
      "= extractvalue { float, float, float, float, float, float, float, float, float, ";
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos || !line.substr(equals).starts_with(start)) return {};
  const bool is_all_floats =
      line.find_first_not_of("float, ", equals + start.size()) == line.find('}');
  return is_all_floats ? line.substr(0, equals + 2) : std::string_view{};
}

void append_line(std::string_view line, int& depth, std::string& text) {
  std::size_t copied = 0;
  for (std::size_t at = 0; at < line.size();) {
    const char first = line[at];
    if (first == ' ' || first == ',') {
      ++at;
      continue;
    }
    const std::string_view token = line.substr(at, token_size(line.substr(at)));
    if (first == '(' || first == '[' || first == '{' || first == '<') ++depth;
    if (first == ')' || first == ']' || first == '}' || first == '>')
      depth = std::max(depth - 1, 0);
    if (depth > limits::brackets) throw UnreadableIr("its brackets are nested too deeply");
    if (first != '%' && first != '"' && first != 'i' &&
        is_float(token.substr(0, token.find('(')))) {
      text.append(line, copied, at - copied).append("zeroinitializer");
      copied = at + token.size();
    }
    at += token.size();
  }
  text += line.substr(copied);
}

}  // namespace

std::string parsable_text(std::string_view ir) {
  if (ir.size() > max_text_bytes) {
    throw UnreadableIr(detail::concat("it is larger than ", detail::bytes_text(max_text_bytes)));
  }
  if (ir.starts_with("BC\xC0\xDE"))
    throw UnreadableIr("it is bitcode; make text of it with llvm-dis");
  std::string text;
  text.reserve(ir.size());
  int depth = 0;
  while (!ir.empty()) {
    const std::string_view line = ir.substr(0, ir.find('\n'));
    ir.remove_prefix(std::min(line.size() + 1, ir.size()));
    if (line.starts_with("attributes #")) {
      append_attributes(line, text);
    } else if (const std::string_view result = accumulator_read(line); !result.empty()) {
      text.append(result).append("load float, ptr addrspace(3) null");  // An equally unknown float.
    } else {
      append_line(without_location(line), depth, text);
    }
    text += '\n';
  }
  return text;
}

}  // namespace strideguard::ir
