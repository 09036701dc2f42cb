#include "pickle/opcodes.hpp"

#include <array>
#include <initializer_list>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// How the argument that follows an opcode is written.
struct Encoding {
  enum class Form : std::uint8_t { unknown, absent, fixed, counted, line, two_lines };

  Form form = Form::unknown;
  std::uint8_t bytes = 0;  ///< Of a fixed argument, or of the length before a counted one.
};

/// The encoding for each byte that may stand where an opcode should.
constexpr auto encodings = [] {
  using enum Opcode;
  using Form = Encoding::Form;
  std::array<Encoding, 256> table{};
  const auto set = [&table](Encoding encoding, std::initializer_list<Opcode> opcodes) {
    for (const Opcode opcode : opcodes) table[static_cast<std::size_t>(opcode)] = encoding;
  };
  set({Form::fixed, 1}, {binint1, binput, binget, proto});
  set({Form::fixed, 2}, {binint2});
  set({Form::fixed, 4}, {binint, long_binput, long_binget});
  set({Form::fixed, 8}, {binfloat, frame});
  set({Form::counted, 1}, {long1, short_binunicode, short_binstring, short_binbytes});
  set({Form::counted, 4}, {long4, binunicode, binstring, binbytes});
  set({Form::counted, 8}, {binunicode8, binbytes8, bytearray8});
  set({Form::line}, {int_line, long_line});
  set({Form::two_lines}, {global});
  set({Form::absent}, {mark, stop, pop, pop_mark, dup, memoize, readonly_buffer});
  set({Form::absent}, {none, newtrue, newfalse});
  set({Form::absent}, {empty_tuple, tuple, tuple1, tuple2, tuple3});
  set({Form::absent}, {empty_list, list, append, appends, empty_set, additems, frozenset});
  set({Form::absent}, {empty_dict, dict, setitem, setitems});
  set({Form::absent}, {stack_global, reduce, newobj, newobj_ex, obj, build, binpersid});
  return table;
}();

}  // namespace

Instruction Instructions::next() {
  const auto opcode = static_cast<Opcode>(take(1).front());
  const auto [form, bytes] = encodings[static_cast<std::size_t>(opcode)];
  switch (form) {
    case Encoding::Form::absent:
      return {opcode};
    case Encoding::Form::fixed:
      return {opcode, take(bytes)};
    case Encoding::Form::counted:
      return {opcode, take(little_endian(take(bytes), bytes))};
    case Encoding::Form::line:
      return {opcode, line()};
    case Encoding::Form::two_lines:
      return {opcode, line(), line()};
    case Encoding::Form::unknown:
      break;
  }
  fail("the pickle has opcode ", static_cast<int>(opcode), ", which torch.save does not write");
}

std::string_view Instructions::take(std::uint64_t count) {
  if (count > program_.size() - position_) fail<Truncated>("the pickle is truncated");
  position_ += count;
  return program_.substr(position_ - count, count);
}

std::string_view Instructions::line() {
  const std::string_view text = take(program_.substr(position_).find('\n'));
  take(1);
  return text;
}

}  // namespace strideguard::detail
