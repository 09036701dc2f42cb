#include "numpy_array.hpp"

#include <charconv>
#include <ranges>

#include "dtype_names.hpp"
#include "readers.hpp"

namespace strideguard::detail {

NumpyType parse_numpy_type(std::string_view descr) {
  NumpyType type{.descr = std::string(descr)};
  std::string_view rest = descr;
  if (rest.starts_with('>')) type.byte_order = std::endian::big;
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  if (rest.starts_with('O')) return {.descr = "|O"};

  std::uint32_t length = 0;
  if (rest.find_first_of("biufcmMSUVa") != 0 ||
      std::from_chars(rest.data() + 1, rest.data() + rest.size(), length).ec != std::errc()) {
    fail(excerpt(descr), " is not a NumPy type");
  }
  type.item_bytes = std::int64_t{length} * (rest.front() == 'U' ? 4 : 1);
  if (rest.front() == 'V') type.descr = concat("|", rest);  // ml_dtypes writes a byte order.
  type.dtype = dtype_named(&DtypeNames::numpy, rest);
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
