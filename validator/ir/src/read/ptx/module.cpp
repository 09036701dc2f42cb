#include "read/ptx/module.hpp"

#include <algorithm>
#include <span>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/summary.hpp>

#include "limits.hpp"

namespace strideguard::ir {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

/// The place of the next of these characters that is in no comment and no string.
std::size_t find_outside_comments(std::string_view text, std::size_t at, char one, char other) {
  const auto skip_to = [&](std::string_view end, std::size_t from) {
    at = std::min(text.find(end, from), text.size()) + end.size() - 1;
  };
  for (; at < text.size(); ++at) {
    const char c = text[at];
    if (c == one || c == other) return at;
    if (c == '"') skip_to("\"", at + 1);
    if (c != '/' || at + 1 == text.size()) continue;
    if (text[at + 1] == '/') {
      skip_to("\n", at);
    } else if (text[at + 1] == '*') {
      skip_to("*/", at + 2);
    }
  }
  return nowhere;
}

std::size_t closing_brace(std::string_view text, std::size_t open) {
  std::size_t at = open;
  for (std::size_t depth = 1; depth > 0; text[at] == '{' ? ++depth : --depth) {
    at = find_outside_comments(text, at + 1, '{', '}');
    if (at == nowhere) throw UnreadableIr("it is cut off: a brace is never closed");
  }
  return at;
}

std::string_view line_at(std::string_view text, std::size_t at) {
  constexpr std::size_t longest = 8192;
  const std::string_view start = text.substr(at, longest);
  return start.substr(0, start.find('\n'));
}

void add_file(std::string_view line, PtxModule& module) {
  const std::vector<std::string_view> tokens = ptx_tokens(line);
  const auto number =
      tokens.size() > 2 && tokens[2].size() > 2 ? literal_in(tokens[1]) : std::nullopt;
  if (number)
    module.files[static_cast<std::int64_t>(*number)] = tokens[2].substr(1, tokens[2].size() - 2);
}

PtxParameter parameter_in(std::span<const std::string_view> tokens) {
  PtxParameter parameter;
  std::uint64_t count = 1;
  if (tokens.size() > 3 && tokens.back() == "]") {
    count = literal_in(tokens[tokens.size() - 2]).value_or(0);
    parameter.is_struct = true;
    tokens = tokens.first(tokens.size() - 3);
  }
  for (const std::string_view token : tokens) {
    parameter.is_pointer |= token.starts_with(".ptr");
    const auto bits =
        token.size() > 2 && token[0] == '.' ? literal_in(token.substr(2)) : std::nullopt;
    if (!bits || (*bits != 8 && *bits != 16 && *bits != 32 && *bits != 64 && *bits != 128))
      continue;
    parameter.bytes =
        static_cast<std::int64_t>(*bits / 8 * std::min(count, limits::parameter_bytes + 1));
    parameter.is_real = token[1] == 'f' && *bits > 8;
    parameter.is_struct |= *bits > 64;
  }
  if (tokens.size() < 3 || !tokens[0].starts_with(".param") || parameter.bytes == 0 ||
      std::cmp_greater(parameter.bytes, limits::parameter_bytes))
    throw UnreadableIr("a parameter of the kernel has no valid type");
  parameter.name = tokens.back();
  return parameter;
}

}  // namespace

bool is_ptx(std::string_view text) {
  const std::size_t first = find_outside_comments(text, 0, '.', ';');
  return first != nowhere && text.substr(first).starts_with(".version");
}

PtxModule index_ptx(std::string_view text) {
  if (text.size() > max_ptx_bytes)
    throw UnreadableIr(detail::concat("it is larger than ", detail::bytes_text(max_ptx_bytes)));
  PtxModule module;
  std::string_view previous;  // The directive before this one.
  for (std::size_t at = 0; (at = find_outside_comments(text, at, '.', '{')) != nowhere; ++at) {
    if (text[at] == '{') {
      at = closing_brace(text, at);
      continue;
    }
    const std::string_view rest = text.substr(at);
    if (rest.starts_with(".file")) add_file(line_at(text, at), module);
    if (rest.starts_with(".address_size 32")) throw UnreadableIr("its addresses have 32 bits");
    const std::string_view linkage = std::exchange(previous, rest);
    if (!rest.starts_with(".entry")) continue;
    const std::size_t open = find_outside_comments(text, at, '{', ';');
    if (open == nowhere) throw UnreadableIr("it is cut off: a kernel has no body");
    const std::string_view header = text.substr(at, open - at);
    at = open;
    if (text[open] == ';') continue;  // It is defined elsewhere.
    at = closing_brace(text, open);
    const std::vector<std::string_view> name = ptx_tokens(header.substr(0, header.find('(')));
    if (name.size() < 2) throw UnreadableIr("a kernel has no name");
    module.kernels.push_back({name[1], header, text.substr(open + 1, at - open - 1),
                              !linkage.starts_with(".visible") && !linkage.starts_with(".weak")});
  }
  return module;
}

std::vector<PtxParameter> parameters_of(const PtxKernel& kernel) {
  if (kernel.header.size() + kernel.body.size() > limits::kernel_bytes)
    throw UnreadableIr(
        detail::concat("the kernel is larger than ", detail::bytes_text(limits::kernel_bytes)));
  const std::vector<std::string_view> tokens = ptx_tokens(kernel.header);
  std::vector<PtxParameter> parameters;
  if (tokens.size() < 3 || tokens[2] != "(") return parameters;
  const auto end = std::ranges::find(tokens, ")");
  if (end == tokens.end() || end < tokens.begin() + 3)
    throw UnreadableIr("the list of the kernel's parameters does not end");
  for (auto begin = tokens.begin() + 3; begin < end;) {
    const auto comma = std::find(begin, end, ",");
    parameters.push_back(parameter_in({begin, comma}));
    if (parameters.size() > limits::parameters)
      throw UnreadableIr("the kernel has too many parameters");
    begin = comma + 1;
  }
  return parameters;
}

std::string directive_of(const PtxKernel& kernel, std::string_view name) {
  const std::vector<std::string_view> tokens = ptx_tokens(kernel.header);
  std::string numbers;
  auto token = std::ranges::find(tokens, name);
  if (token != tokens.end()) ++token;
  for (; token != tokens.end() && (*token == "," || literal_in(*token)); ++token) numbers += *token;
  return numbers;
}

}  // namespace strideguard::ir
