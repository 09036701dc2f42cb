#include "kernel_arguments.hpp"

#include <strideguard/detail/text.hpp>

#include "launch.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

std::string trimmed(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
  return std::string(word.substr(0, word.find_last_not_of(' ') + 1));
}

Word word_in(const std::string& text, std::size_t position) {
  if (const std::size_t star = text.find('*'); star != std::string::npos) {
    const std::optional<Argument> scale = parse_number(trimmed(text.substr(0, star)));
    const bool has_one = text.find('*', star + 1) == std::string::npos;
    if (has_one && scale && scale->kind == Argument::Kind::integer && scale->integer > 0) {
      Word stride = word_in(trimmed(text.substr(star + 1)), position);
      stride.text = text;
      stride.scale = scale->integer;
      if (stride.kind == Word::Kind::stride) return stride;
    }
  }
  Word word{.kind = Word::Kind::name, .text = text, .name = text, .position = position};
  const std::size_t open = text.ends_with(')') ? text.rfind('(') : std::string::npos;
  const std::string head = text.substr(0, open);
  word.is_scalar = open != std::string::npos && head == "scalar";
  for (const auto& [method, kind] :
       {std::pair(std::string_view(".stride"), Word::Kind::stride), {".size", Word::Kind::size}}) {
    if (open == std::string::npos || head.size() <= method.size() || !head.ends_with(method))
      continue;
    word.kind = kind;
    word.name = head.substr(0, head.size() - method.size());
  }
  const bool is_stated = word.is_scalar || word.kind != Word::Kind::name;
  const std::optional<Argument> number =
      parse_number(is_stated ? text.substr(open + 1, text.size() - open - 2) : text);
  word.number = number.value_or(Argument());
  if (word.kind != Word::Kind::name && word.number.kind != Argument::Kind::integer)
    throw word.wrong("must name an axis by its number");
  if (word.kind == Word::Kind::name && number) word.kind = Word::Kind::number;
  if (text == "?") word.kind = Word::Kind::unknown;
  if (text == "null" || text == "None" || text == "nullptr") word.kind = Word::Kind::null;
  return word;
}

}  // namespace

InvalidArgument Word::wrong(std::string_view complaint) const {
  return InvalidArgument(
      concat("--args: value ", position + 1, ", ", detail::excerpt(text), ", ", complaint));
}

std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> parts;
  int depth = 0;
  std::size_t begin = 0;
  for (std::size_t at = 0; at <= list.size() && !list.empty(); ++at) {
    const char c = at < list.size() ? list[at] : ',';
    depth += c == '{' ? 1 : c == '}' ? -1 : 0;
    if (c != ',' || (depth > 0 && at < list.size())) continue;
    parts.push_back(trimmed(list.substr(begin, at - begin)));
    begin = at + 1;
  }
  return parts;
}

KernelArguments::KernelArguments(std::string_view list) {
  for (const std::string& text : split_at_commas(list)) {
    const std::size_t position = whole_.size();
    const Word& word = whole_.emplace_back(
        text.starts_with('{') ? Word{.text = text, .position = position} : word_in(text, position));
    if (!text.starts_with('{')) continue;
    if (!text.ends_with('}')) throw word.wrong("has no closing brace");
    for (const std::string& field :
         split_at_commas(std::string_view(text).substr(1, text.size() - 2))) {
      const std::size_t colon = field.find(':');
      const std::optional<Argument> offset = parse_number(trimmed(field.substr(0, colon)));
      if (colon == std::string::npos || !offset || offset->kind != Argument::Kind::integer ||
          offset->integer < 0)
        throw word.wrong("must give each field by its offset in bytes, as in {0:x,8:1024}");
      if (!fields_
               .try_emplace({position, offset->integer},
                            word_in(trimmed(field.substr(colon + 1)), position))
               .second)
        throw word.wrong(concat("has byte ", offset->integer, " twice"));
    }
  }
}

std::vector<ir::Field> KernelArguments::pointers() const {
  const auto is_pointer = [](const Word& word) {
    return (word.kind == Word::Kind::name && !word.is_scalar) || word.kind == Word::Kind::null;
  };
  std::vector<ir::Field> places;
  for (const Word& word : whole_) {
    if (is_pointer(word)) places.push_back({word.position, 0});
  }
  for (const auto& [place, word] : fields_) {
    if (is_pointer(word)) places.push_back(place);
  }
  return places;
}

/// A compiler may read several fields as one number, which is then put together from them.
Word KernelArguments::field_for(const ir::Formal& formal) const {
  const auto [position, offset] = *formal.field;
  const auto first = fields_.find(*formal.field);
  if (first == fields_.end()) return {.position = position};
  const auto end = fields_.lower_bound({position, offset + formal.bits / 8});
  if (std::next(first) == end || formal.kind != ir::Formal::Kind::integer) return first->second;
  std::uint64_t bits = 0;
  for (auto each = first; each != end; ++each) {
    const Word& part = each->second;
    if (part.kind != Word::Kind::number || part.number.kind == Argument::Kind::real)
      return {.position = position};
    const std::int64_t shift = 8 * (each->first.offset - offset);
    bits = (bits & ((std::uint64_t{1} << shift) - 1)) |
           static_cast<std::uint64_t>(part.number.integer) << shift;
  }
  return word_in(concat(ir::wrapped(bits, formal.bits)), position);
}

std::vector<Word> KernelArguments::words_for(const ir::Summary& summary) const {
  const std::span<const ir::Formal> own = std::span(summary.parameters).first(summary.arity());
  if (whole_.size() != own.size()) {
    std::vector<std::string> wanted;
    for (const ir::Formal& formal : own)
      wanted.push_back(concat(to_string(formal.kind),
                              formal.name.empty() ? "" : concat(" (", formal.name, ")")));
    throw InvalidArgument(concat(
        "--args has ", whole_.size(), " values, and ", summary.kernel, " takes ", wanted.size(),
        ": ", detail::list_text(wanted, " and "),
        summary.threads ? ". Triton leaves out constexprs, None, and integers that were 1" : ""));
  }
  for (const auto& [place, word] : fields_) {
    const ir::Formal& formal = own[place.position];
    if (formal.kind != ir::Formal::Kind::aggregate)
      throw whole_[place.position].wrong(concat("must be ", to_string(formal.kind)));
    if (formal.bits > 0 && place.offset >= formal.bits / 8)
      throw whole_[place.position].wrong(
          concat("has byte ", place.offset, " of a struct of ", formal.bits / 8, " bytes"));
  }
  std::vector<Word> words = whole_;
  for (const ir::Formal& formal : std::span(summary.parameters).subspan(own.size()))
    words.push_back(field_for(formal));
  return words;
}

Argument value_for(const ir::Formal& formal, const Word& word) {
  using Kind = ir::Formal::Kind;
  if (word.kind == Word::Kind::unknown) return Argument(Argument::Kind::opaque);
  if (formal.kind == Kind::pointer) return {};
  const bool is_real = word.number.kind == Argument::Kind::real;
  // PTX takes a __half as a struct, and may take a float as its bits.
  constexpr int half_bits = 16;
  if (is_real && (formal.kind == Kind::aggregate ? formal.bits <= half_bits
                                                 : formal.kind == Kind::integer && !formal.matters))
    return Argument(Argument::Kind::opaque);
  if (formal.kind == Kind::aggregate)
    throw word.wrong("stands for a struct; write its fields as in {0:x,8:1024}, or ?");
  const bool is_stated = word.kind == Word::Kind::stride || word.kind == Word::Kind::size;
  if (formal.kind == Kind::integer ? (!is_stated && word.kind != Word::Kind::number) || is_real
                                   : word.kind != Word::Kind::number)
    throw word.wrong(concat("must be ", to_string(formal.kind)));
  if (formal.kind == Kind::integer && formal.bits < 64) {
    const std::int64_t given = word.number.integer;
    const bool fits = given == ir::wrapped(given, formal.bits) ||
                      std::cmp_equal(given, ir::as_unsigned(given, formal.bits));
    if (!fits || word.number.beyond_int64)
      throw word.wrong(concat("does not fit ", formal.bits, " bits"));
  }
  return word.number;
}

}  // namespace strideguard::audit
