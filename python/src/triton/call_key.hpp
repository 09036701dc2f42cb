#pragma once

#include <utility>

#include <strideguard/detail/key.hpp>

#include "../binding.hpp"

namespace strideguard::python {

/// The key of a direct launch. It tells apart any two calls that Triton may tell apart, and some
/// that it does not. Each method returns false for a value whose part in Triton's choice of code is
/// not known here, which is any value that is not of exactly one of the types below.
class CallKey {
 public:
  /// The key has the addresses of some objects. They are appended to `held`, if that is given, so
  /// that they can be kept alive for as long as the key is.
  explicit CallKey(nb::handle held = {}) : held_(held) {}

  /// The argument of a parameter that is no constexpr. A tensor counts by its dtype and by whether
  /// its address is a multiple of 16. An integer counts by its width, and by whether it is 1 or a
  /// multiple of 16.
  bool add_argument(nb::handle value);
  /// A constexpr, an option or a knob, which counts by its type and its value.
  bool add_constant(nb::handle value);
  /// An object that counts by its identity.
  bool add_object(nb::handle object);
  bool add_count(std::size_t count) { return add(Tag::count, static_cast<std::int64_t>(count)); }

  std::string_view bytes() { return key_.bytes(); }

 private:
  enum class Tag : std::uint8_t {
    object,
    count,
    tuple,
    integer,
    real,
    any_integer,
    any_real,
    tensor
  };

  bool add(Tag tag, std::int64_t word) {
    key_.add(tag, word);
    return true;
  }
  bool add_members(nb::handle tuple, bool (CallKey::*add_one)(nb::handle));

  nb::handle held_;
  detail::Key key_;
};

/// What Triton compiles into a kernel of an integer that is no constexpr: its type, and whether it
/// is 1 or a multiple of 16.
inline std::int64_t class_of_integer(std::int64_t value) {
  return int{value == 1} | int{value % 16 == 0} << 1 | int{std::in_range<std::int32_t>(value)} << 2;
}

}  // namespace strideguard::python
