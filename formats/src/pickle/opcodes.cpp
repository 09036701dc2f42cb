#include "pickle/opcodes.hpp"

#include "readers.hpp"

namespace strideguard::detail {

Instruction Instructions::next() {
  using enum Opcode;
  const auto opcode = static_cast<Opcode>(take(1).front());
  switch (opcode) {
    case binint1:
    case binput:
    case binget:
    case proto:
      return {opcode, take(1)};
    case binint2:
      return {opcode, take(2)};
    case binint:
    case long_binput:
    case long_binget:
      return {opcode, take(4)};
    case binfloat:
    case frame:
      return {opcode, take(8)};
    case long1:
    case short_binunicode:
    case short_binstring:
    case short_binbytes:
      return {opcode, counted(1)};
    case long4:
    case binunicode:
    case binstring:
    case binbytes:
      return {opcode, counted(4)};
    case binunicode8:
    case binbytes8:
    case bytearray8:
      return {opcode, counted(8)};
    case int_line:
    case long_line:
      return {opcode, line()};
    case global:
      return {opcode, line(), line()};
    case mark:
    case stop:
    case pop:
    case pop_mark:
    case dup:
    case none:
    case newtrue:
    case newfalse:
    case readonly_buffer:
    case empty_tuple:
    case tuple:
    case tuple1:
    case tuple2:
    case tuple3:
    case empty_list:
    case list:
    case append:
    case appends:
    case empty_set:
    case additems:
    case frozenset:
    case empty_dict:
    case dict:
    case setitem:
    case setitems:
    case stack_global:
    case reduce:
    case newobj:
    case newobj_ex:
    case obj:
    case build:
    case binpersid:
    case memoize:
      return {opcode};
  }
  fail("the pickle has opcode ", static_cast<int>(opcode), ", which torch.save does not write");
}

std::string_view Instructions::take(std::uint64_t count) {
  if (count > program_.size() - position_) fail<Truncated>("the pickle is truncated");
  position_ += count;
  return program_.substr(position_ - count, count);
}

std::string_view Instructions::counted(std::size_t length_bytes) {
  return take(little_endian(take(length_bytes), length_bytes));
}

std::string_view Instructions::line() {
  const std::string_view text = take(program_.substr(position_).find('\n'));
  take(1);
  return text;
}

}  // namespace strideguard::detail
