#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "pickle/opcodes.hpp"
#include "readers.hpp"

namespace strideguard::detail {

inline std::string little_endian_bytes(std::uint64_t value, std::size_t count) {
  std::string bytes;
  for (; count > 0; --count, value >>= 8) bytes += static_cast<char>(value & 0xFF);
  return bytes;
}

/// Writes protocol 2, in the opcodes that torch.load takes with weights_only=True.
class PickleWriter {
 public:
  PickleWriter() { add(Opcode::proto, "\2"); }

  void add(Opcode opcode, std::string_view argument = "") {
    program_ += static_cast<char>(opcode);
    program_ += argument;
  }

  void boolean(bool value) { add(value ? Opcode::newtrue : Opcode::newfalse); }
  void integer(std::int64_t value) {
    if (value != static_cast<std::int32_t>(value))
      return big_integer(little_endian_bytes(value, 8));
    add(Opcode::binint, little_endian_bytes(value, 4));
  }
  /// From at most 255 bytes of two's complement.
  void big_integer(std::string_view bytes) {
    add(Opcode::long1, concat(little_endian_bytes(bytes.size(), 1), bytes));
  }
  void real(double value) {
    add(Opcode::binfloat,
        little_endian_bytes(__builtin_bswap64(std::bit_cast<std::uint64_t>(value)), 8));
  }
  void text(std::string_view value) {
    const std::string valid = valid_utf8(value);
    if (valid.size() > UINT32_MAX) fail("a string has more than 4 GiB");
    add(Opcode::binunicode, concat(little_endian_bytes(valid.size(), 4), valid));
  }
  /// Neither may have a newline.
  void global(std::string_view module, std::string_view name) {
    add(Opcode::global, concat(module, "\n", name, "\n"));
  }

  /// Each of these calls `write` for what goes inside.
  template <class Write>
  void tuple(const Write& write) {
    add(Opcode::mark);
    write();
    add(Opcode::tuple);
  }
  template <class Write>
  void call(std::string_view module, std::string_view name, const Write& write) {
    global(module, name);
    tuple(write);
    add(Opcode::reduce);
  }
  template <class Write>
  void dict(const Write& write) {
    add(Opcode::empty_dict);
    add(Opcode::mark);
    write();
    add(Opcode::setitems);
  }

  void dims(const Dims& numbers) {
    tuple([&] {
      for (const std::int64_t number : numbers) integer(number);
    });
  }

  std::string finish() && {
    add(Opcode::stop);
    return std::move(program_);
  }

 private:
  std::string program_;
};

}  // namespace strideguard::detail
