#include "input/container.hpp"
#include "numpy_array.hpp"
#include "pickle/walk.hpp"
#include "python_literal.hpp"
#include "readers.hpp"
#include "search/signature.hpp"

namespace strideguard::detail {
namespace {

const Literal& entry(const Literal& header, std::string_view key) {
  for (std::size_t i = 0; header.kind == Literal::Kind::dict && i < header.items.size(); i += 2) {
    if (header.items[i].text == key) return header.items[i + 1];
  }
  fail("the .npy header lacks '", key, "'");
}

Dims read_shape(const Literal& literal) {
  if (literal.kind != Literal::Kind::sequence) fail("a shape in the .npy header is not a tuple");
  if (literal.items.size() > limits::rank) fail("the array has more than ", limits::rank, " axes");
  Dims shape;
  for (const Literal& size : literal.items) {
    if (size.kind != Literal::Kind::integer) {
      fail("a shape in the .npy header holds something other than a number");
    }
    shape.push_back(size.integer);
  }
  return shape;
}

/// A name, or the (name, type[, shape]) fields of a structured type.
NumpyType read_type(const Literal& descr) {
  if (descr.kind == Literal::Kind::text) return parse_numpy_type(descr.text);
  if (descr.kind != Literal::Kind::sequence) fail("the .npy header's 'descr' is not a type");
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

struct Header {
  std::size_t bytes;  ///< With the signature: where the data starts.
  NumpyType type;
  Dims shape;
  bool fortran_order;
};

/// Where the header's text starts and ends.
std::pair<std::size_t, std::size_t> locate_header(std::string_view file) {
  if (!npy_signature.starts_with(file.substr(0, npy_signature.size()))) {
    fail("it does not start as a .npy file does");
  }
  require_bytes(file.size(), 8, "its header");
  const int version = static_cast<unsigned char>(file[6]);
  if (version < 1 || version > 3) fail(".npy version ", version, " is unknown; 1 to 3 can be read");
  const std::size_t begin = version == 1 ? 10 : 12;
  require_bytes(file.size(), begin, "its header");
  const std::size_t length = little_endian(file.substr(8), begin - 8);
  if (length > limits::npy_header_bytes) {
    fail("the .npy header is longer than ", bytes_text(limits::npy_header_bytes));
  }
  return {begin, begin + length};
}

Header read_header(std::string_view file) {
  const auto [begin, end] = locate_header(file);
  require_bytes(file.size(), end, "its header");
  const std::string_view stored = file.substr(begin, end - begin);
  const std::string text = file[6] == 3 ? std::string(stored) : latin1_to_utf8(stored);
  const Literal header = parse_literal(text);
  const Literal& fortran_order = entry(header, "fortran_order");
  if (fortran_order.kind != Literal::Kind::boolean) {
    fail("the .npy header's 'fortran_order' is not True or False");
  }
  return {end, read_type(entry(header, "descr")), read_shape(entry(header, "shape")),
          fortran_order.integer != 0};
}

struct Array {
  Dump dump;
  std::size_t bytes;
};

/// The array at the start of a file of `size` bytes. `read` gives the file, which for an array of
/// numbers waits until they are wanted.
Array read_array(const Header& header, std::size_t size, const std::function<Bytes()>& read) {
  const auto body = [read, skip = header.bytes] {
    Bytes file = read();
    file.view.remove_prefix(skip);
    return file;
  };
  Dump dump{.format = Dump::Format::npy};
  if (header.type.item_bytes) {
    const std::size_t bytes = header.bytes + array_bytes(header.shape, *header.type.item_bytes);
    require_bytes(size, bytes, "its data");
    add_tensor(dump, make_array(dump, header.type, header.shape, header.fortran_order, body));
    return {std::move(dump), bytes};
  }
  // An array of objects, such as np.save makes of a dict, is pickled.
  const Bytes program = body();
  const Pickle pickle(program.view);
  collect_tensors(pickle, program, {}, "", dump);
  return {std::move(dump), header.bytes + pickle.bytes()};
}

}  // namespace

Dump read_npy(const Bytes& contents) {
  Bytes rest = contents;
  const auto take_array = [&] {
    Array array = read_array(read_header(rest.view), rest.view.size(), reader_of(rest));
    rest.view.remove_prefix(array.bytes);
    return std::move(array.dump);
  };
  const auto has_more = [&] {
    return !rest.view.empty() && npy_signature.starts_with(rest.view.substr(0, 6));
  };
  return read_row(take_array, has_more);
}

Dump read_npz(const std::shared_ptr<const Container>& archive) {
  Dump dump{.format = Dump::Format::npz};
  for (std::size_t i = 0; i < archive->members().size(); ++i) {
    const Container::Member& member = archive->members()[i];
    constexpr std::size_t usual_header_bytes = 256;
    Bytes start = archive->read_start(i, usual_header_bytes);
    const std::size_t end = locate_header(start.view).second;
    if (end > start.view.size()) start = archive->read_start(i, end);
    Array array = read_array(read_header(start.view), member.size,
                             [archive, i] { return archive->read(i, {}); });
    append_dump(dump, std::move(array.dump), member.name.substr(0, member.name.rfind(".npy")));
  }
  return dump;
}

}  // namespace strideguard::detail
