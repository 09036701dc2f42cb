#include "values/numbers.hpp"

#include "readers.hpp"
#include "values/elements.hpp"

namespace strideguard::detail {

Number number_of(std::uint64_t code, Dtype dtype) {
  const DtypeInfo& type = info(dtype);
  const auto unused_bits = static_cast<int>(64 - 8 * type.size);
  const std::uint64_t at_the_top = code << unused_bits;
  switch (type.kind) {
    case DtypeKind::boolean:
      return std::uint64_t{at_the_top != 0};
    case DtypeKind::signed_integer:
      return static_cast<std::int64_t>(at_the_top) >> unused_bits;
    case DtypeKind::unsigned_integer:
      return at_the_top >> unused_bits;
    default:
      return decode(at_the_top >> unused_bits, type.format);
  }
}

Number number_at(std::string_view element, Dtype dtype, std::endian byte_order) {
  const auto size = static_cast<std::size_t>(info(dtype).size);
  const std::uint64_t code = little_endian(element, size);
  return number_of(
      byte_order == std::endian::big ? __builtin_bswap64(code) >> (64 - 8 * size) : code, dtype);
}

std::vector<double> read_numbers(const Dump& dump, const DumpTensor& tensor) {
  const View view = paper_view(dump, tensor);
  if (!has_values(dump, tensor) || !is_real_number(view.dtype()) ||
      view.bytes() > dump.storages[*tensor.storage].bytes) {
    fail("the tensor ", excerpt(tensor.name), " does not hold its numbers");
  }
  const Bytes data = dump.storages[*tensor.storage].read();
  std::string elements(view.bytes(), '\0');
  Elements(dump, tensor, data.view, Elements::Order::of_indices).read(elements);
  std::vector<double> numbers(view.count());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = as_double(number_at(std::string_view(elements).substr(i * view.element_size()),
                                     view.dtype(), std::endian::little));
  }
  return numbers;
}

}  // namespace strideguard::detail
