#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace strideguard::detail {

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  int_line = 'I',
  long_line = 'L',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  long1 = 0x8A,
  long4 = 0x8B,
  binfloat = 'G',
  none = 'N',
  newtrue = 0x88,
  newfalse = 0x89,
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes = 'B',
  short_binbytes = 'C',
  binbytes8 = 0x8E,
  bytearray8 = 0x96,
  readonly_buffer = 0x98,
  empty_tuple = ')',
  tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  empty_list = ']',
  list = 'l',
  append = 'a',
  appends = 'e',
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  empty_dict = '}',
  dict = 'd',
  setitem = 's',
  setitems = 'u',
  global = 'c',
  stack_global = 0x93,
  reduce = 'R',
  newobj = 0x81,
  newobj_ex = 0x92,
  obj = 'o',
  build = 'b',
  binpersid = 'Q',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  memoize = 0x94,
  proto = 0x80,
  frame = 0x95,
};

struct Instruction {
  Opcode opcode;
  std::string_view argument{};  ///< Without its length or its newline.
  std::string_view name{};      ///< Of a global, whose module is `argument`.
};

/// Cuts a pickle into instructions.
class Instructions {
 public:
  explicit Instructions(std::string_view program) : program_(program) {}

  /// Throws FormatError.
  Instruction next();
  std::size_t position() const { return position_; }

 private:
  std::string_view take(std::uint64_t count);
  std::string_view line();

  std::string_view program_;
  std::size_t position_ = 0;
};

}  // namespace strideguard::detail
