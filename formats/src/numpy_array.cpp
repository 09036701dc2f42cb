#include "numpy_array.hpp"

#include <charconv>

#include "dtype_names.hpp"
#include "readers.hpp"

namespace strideguard::detail {

namespace {

/// NumPy's other names and one-letter codes for each type, as on 64-bit Linux, between spaces.
constexpr auto numpy_aliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"b1", " ? bool bool_ bool8 "},
    {"i1", " b int8 byte "},
    {"i2", " h int16 short "},
    {"i4", " i int32 intc "},
    {"i8", " l q n p int64 int int_ intp long longlong "},
    {"u1", " B uint8 ubyte "},
    {"u2", " H uint16 ushort "},
    {"u4", " I uint32 uintc "},
    {"u8", " L Q N P uint64 uint uintp ulong ulonglong "},
    {"f2", " e float16 half "},
    {"f4", " f float32 single "},
    {"f8", " d float64 float float_ double "},
    {"f16", " g float128 longdouble "},
    {"c8", " F complex64 csingle "},
    {"c16", " D complex128 complex complex_ cdouble "},
    {"c32", " G complex256 clongdouble "},
    {"S0", " S a bytes bytes_ "},
    {"S1", " c "},
    {"U0", " U str str_ unicode "},
    {"V0", " V void "},
    {"M8", " M datetime64 "},
    {"m8", " m timedelta64 "},
    {"O", " object object_ "},
});

/// A record of unnamed fields, such as "f4,i8".
NumpyType parse_numpy_fields(std::string_view descr) {
  NumpyType type{.descr = std::string(descr), .item_bytes = 0};
  while (!descr.empty()) {
    std::string_view name = descr.substr(0, descr.find(','));
    descr.remove_prefix(std::min(name.size() + 1, descr.size()));
    name.remove_prefix(std::min(name.find_first_not_of(' '), name.size()));
    if (name.empty()) continue;
    const std::optional<std::int64_t> bytes = parse_numpy_type(name).item_bytes;
    if (!bytes) return {.descr = type.descr};
    *type.item_bytes += *bytes;
  }
  return type;
}

}  // namespace

NumpyType parse_numpy_type(std::string_view descr) {
  if (descr.find(',') != std::string_view::npos) return parse_numpy_fields(descr);
  NumpyType type{.descr = std::string(descr)};
  std::string_view rest = descr;
  if (rest.starts_with('>')) type.byte_order = std::endian::big;
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  const std::string_view name = rest.substr(0, rest.find('['));  // A time has its unit after that.
  for (const auto& [code, aliases] : numpy_aliases) {
    const bool is_word = name.find(' ') == std::string_view::npos;
    if (is_word && aliases.find(concat(" ", name, " ")) != std::string_view::npos) rest = code;
  }
  if (rest.starts_with('O')) return {.descr = "|O"};

  std::uint32_t length = 0;
  if (rest.find_first_of("biufcmMSUVa") != 0 ||
      std::from_chars(rest.data() + 1, rest.data() + rest.size(), length).ec != std::errc()) {
    fail(excerpt(descr), " is not a NumPy type");
  }
  type.item_bytes = std::int64_t{length} * (rest.front() == 'U' ? 4 : 1);
  if (rest.front() == 'V') type.descr = concat("|", rest);  // ml_dtypes writes a byte order.
  type.dtype = dtype_named(&DtypeNames::numpy, concat(rest.substr(0, 1), length));
  return type;
}

std::int64_t array_bytes(const Dims& shape, std::int64_t item_bytes) {
  const View items(static_cast<void*>(nullptr), Dtype::bits8, shape, contiguous_strides(shape),
                   Device::host());
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(items.count(), item_bytes, &bytes)) {
    fail("an array of shape ", shape_text(shape), " has more than 2^63 bytes");
  }
  return bytes;
}

DumpTensor make_array(Dump& dump, const NumpyType& type, const Dims& shape, bool fortran_order,
                      std::function<Bytes()> read) {
  DumpStorage& storage = dump.storages.emplace_back();
  if (type.item_bytes) {
    storage = {array_bytes(shape, *type.item_bytes), type.byte_order, std::move(read)};
  }
  const auto reversed = [](const Dims& dims) { return Dims(std::views::reverse(dims)); };
  return {.kind = DumpTensor::Kind::numpy,
          .dtype = type.dtype,
          .descr = type.descr,
          .shape = shape,
          .strides = fortran_order ? reversed(contiguous_strides(reversed(shape)))
                                   : contiguous_strides(shape),
          .storage = dump.storages.size() - 1};
}

}  // namespace strideguard::detail
