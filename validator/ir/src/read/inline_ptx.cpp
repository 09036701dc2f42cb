#include "read/inline_ptx.hpp"

#include <algorithm>
#include <charconv>

// Splits PTX into statements, and a statement into its predicate, opcode and address. The opcode
// gives the width: `st.global.v2.b64` stores 16 bytes. If a statement is not understood, its
// operands go into `other_operands`, so that a pointer among them counts as escaped.

namespace strideguard::ir {
namespace {

using Words = std::vector<std::string_view>;

Words split(std::string_view text, std::string_view separators) {
  Words words;
  while (true) {
    const std::size_t begin = text.find_first_not_of(separators);
    if (begin == std::string_view::npos) return words;
    text.remove_prefix(begin);
    words.push_back(text.substr(0, text.find_first_of(separators)));
    text.remove_prefix(words.back().size());
  }
}

std::optional<std::int64_t> number_in(std::string_view word) {
  const bool is_hex = word.starts_with("0x");
  if (is_hex) word.remove_prefix(2);
  std::int32_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, is_hex ? 16 : 10);
  return error == std::errc{} && end == word.end() ? std::optional(number) : std::nullopt;
}

/// "$3" and "${3:l}" are both operand 3.
std::vector<unsigned> operands_in(std::string_view text) {
  std::vector<unsigned> operands;
  for (std::size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
    std::string_view rest = text.substr(at + 1);
    if (rest.starts_with('{')) rest.remove_prefix(1);
    unsigned operand = 0;
    if (std::from_chars(rest.begin(), rest.end(), operand).ec == std::errc{})
      operands.push_back(operand);
  }
  return operands;
}

bool has(const Words& words, std::string_view word) { return std::ranges::count(words, word) > 0; }

/// The bytes that an opcode moves: 16 for "v4.b32", 4 for "bf16x2", and 0 if it names no type.
std::int64_t width_of(const Words& opcode) {
  std::int64_t lanes = 1;
  std::int64_t bits = 0;
  for (const std::string_view part : opcode) {
    const std::size_t digits = std::min(part.find_first_of("0123456789"), part.size());
    const std::string_view letters = part.substr(0, digits);
    const bool is_pair = part.ends_with("x2");
    const auto number = number_in(part.substr(digits, part.size() - digits - (is_pair ? 2 : 0)));
    if (!number || *number > 256) continue;
    if (letters == "v") lanes = *number;
    if (has({"b", "u", "s", "f", "bf"}, letters)) bits = *number * (is_pair ? 2 : 1);
  }
  return lanes * bits / 8;
}

/// Reads the address at the start of `text`, such as "[ $1 + 16 ]". False for any other shape.
bool read_address(std::string_view text, PtxAccess& access) {
  const Words words = split(text.substr(0, text.find(']')), "[ \t+");
  if (words.empty() || words.size() > 2 || !words[0].starts_with('$')) return false;
  const std::vector<unsigned> operands = operands_in(words[0]);
  const std::optional<std::int64_t> displacement = words.size() == 2 ? number_in(words[1]) : 0;
  if (operands.size() != 1 || !displacement || words[0].find('-') != std::string_view::npos)
    return false;
  access.address = operands[0];
  access.displacement = *displacement;
  return true;
}

/// Reads the address, kind and width of an access. `rest` is the statement from its address on.
bool read_access(const Words& opcode, std::string_view rest, PtxAccess& access) {
  if (!read_address(rest, access)) return false;
  const std::string_view after = rest.substr(std::min(rest.find(']'), rest.size() - 1) + 1);
  if (access.is_copy) {
    const Words sizes = split(after, ", \t");
    access.width = sizes.empty() ? 0 : number_in(sizes[0]).value_or(0);
    if (sizes.size() > 1 && number_in(sizes[1]) != access.width) {
      const std::vector<unsigned> size = operands_in(sizes[1]);
      const bool may_be_policy = sizes.size() == 2 && has(opcode, "L2::cache_hint");
      if (size.size() == 1 && !may_be_policy) access.source_size = size[0];
      access.has_hidden_predicate |= size.empty();
    }
  } else if (has({"ld", "ldu", "st", "atom", "red"}, opcode[0])) {
    access.width = width_of(opcode);
    if (opcode[0] == "st") access.kind = Access::Kind::store;
    if (opcode[0] == "atom" || opcode[0] == "red") access.kind = Access::Kind::atomic;
    if (access.kind == Access::Kind::store)
      access.stored = operands_in(after.substr(0, after.find('}')));
  }
  return access.width > 0;
}

/// Whether a statement may exchange values with other threads, or tell a thread which one it is.
bool is_communication(const Words& opcode, std::string_view statement) {
  return statement.find_first_of("[%") != std::string_view::npos ||
         has({"shfl", "vote", "match", "redux", "mma", "wgmma", "movmatrix", "elect"}, opcode[0]);
}

void read_statement(std::string_view statement, bool may_branch, Ptx& ptx) {
  Words words = split(statement, " \t{}");
  PtxAccess access{.has_hidden_predicate = may_branch};
  if (!words.empty() && words[0].starts_with('@')) {
    const std::vector<unsigned> predicate = operands_in(words[0]);
    access.is_negated = words[0].starts_with("@!");
    access.has_hidden_predicate |= predicate.empty();
    if (!predicate.empty()) access.predicate = predicate[0];
    words.erase(words.begin());
  }
  const Words opcode = words.empty() ? Words{} : split(words[0], ".");
  if (opcode.empty() || opcode[0].starts_with("prefetch")) return;

  access.is_copy = words[0].starts_with("cp.async.ca.") || words[0].starts_with("cp.async.cg.");
  const std::size_t bracket = access.is_copy ? statement.rfind('[') : statement.find('[');
  const bool is_shared = !access.is_copy && words[0].find(".shared") != std::string_view::npos;
  std::vector<unsigned> others = operands_in(statement);
  if (bracket != std::string_view::npos && !is_shared &&
      read_access(opcode, statement.substr(bracket), access)) {
    others.erase(std::ranges::find(others, access.address));
    ptx.is_local &= !access.is_copy;
    ptx.accesses.push_back(std::move(access));
  } else {
    ptx.is_local &= !is_communication(opcode, statement);
  }
  ptx.other_operands.insert(ptx.other_operands.end(), others.begin(), others.end());
}

}  // namespace

Ptx parse_ptx(std::string_view text) {
  Ptx ptx;
  const bool may_branch = text.find("bra") != std::string_view::npos;
  for (const std::string_view line : split(text, "\n")) {
    for (const std::string_view statement : split(line.substr(0, line.find("//")), ";")) {
      read_statement(statement, may_branch, ptx);
    }
  }
  return ptx;
}

}  // namespace strideguard::ir
