#include "numpy_array.hpp"
#include "python_literal.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Kind = Literal::Kind;

const Literal& entry(const Literal& header, std::string_view key) {
  for (std::size_t i = 0; header.kind == Kind::dict && i < header.items.size(); i += 2) {
    if (header.items[i].text == key) return header.items[i + 1];
  }
  fail("the .npy header lacks '", key, "'");
}

Dims read_shape(const Literal& literal) {
  if (literal.kind != Kind::sequence) fail("a shape in the .npy header is not a tuple");
  if (literal.items.size() > limits::rank) fail("the array has more than ", limits::rank, " axes");
  Dims shape;
  for (const Literal& size : literal.items) {
    if (size.kind != Kind::integer) {
      fail("a shape in the .npy header holds something other than a number");
    }
    shape.push_back(size.integer);
  }
  return shape;
}

/// A name, or the (name, type[, shape]) fields of a structured type.
NumpyType read_type(const Literal& descr) {
  if (descr.kind == Kind::text) return parse_numpy_type(descr.text);
  if (descr.kind != Kind::sequence) fail("the .npy header's 'descr' is not a type");
  NumpyType type{.descr = std::string(descr.text), .item_bytes = 0};
  for (const Literal& field : descr.items) {
    if (field.items.size() < 2) fail("a field in the .npy header has no type");
    const std::optional<std::int64_t> one = read_type(field.items[1]).item_bytes;
    if (!one) return {.descr = type.descr};
    const std::int64_t all =
        field.items.size() > 2 ? array_bytes(read_shape(field.items[2]), *one) : *one;
    if (__builtin_add_overflow(*type.item_bytes, all, &*type.item_bytes)) {
      fail("the .npy header's type has more than 2^63 bytes");
    }
  }
  return type;
}

}  // namespace

Dump read_npy(const Bytes& contents) {
  std::string_view rest = contents.view;
  const auto take = [&](std::size_t count, std::string_view what) {
    if (count > rest.size()) {
      fail("the file is truncated: its ", what, " needs ", count, " bytes, and ", rest.size(),
           " are left");
    }
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  };

  const int version = static_cast<unsigned char>(take(8, "header")[6]);
  if (version < 1 || version > 3) fail(".npy version ", version, " is unknown; 1 to 3 can be read");
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::size_t length = little_endian(take(length_bytes, "header"), length_bytes);
  if (length > limits::npy_header_bytes) {
    fail("the .npy header is longer than ", bytes_text(limits::npy_header_bytes));
  }

  const Literal header = parse_literal(take(length, "header"));
  const NumpyType type = read_type(entry(header, "descr"));
  const Dims shape = read_shape(entry(header, "shape"));
  const Literal& fortran_order = entry(header, "fortran_order");
  if (fortran_order.kind != Kind::boolean) {
    fail("the .npy header's 'fortran_order' is not True or False");
  }
  Bytes data{take(array_bytes(shape, type.item_bytes.value_or(0)), "data"), contents.owner};
  // np.save can be called again on an open file, and a report on the first array alone would
  // mislead.
  if (rest.starts_with("\x93NUMPY")) {
    fail("it holds several arrays in a row; save each to a file of its own");
  }

  Dump dump{.format = Dump::Format::npy};
  add_tensor(dump, make_array(dump, type, shape, fortran_order.integer != 0,
                              [data = std::move(data)] { return Bytes(data); }));
  return dump;
}

}  // namespace strideguard::detail
