#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include <strideguard/dump.hpp>

// What an array in a .npy file and one in a pickle have in common.

namespace strideguard::detail {

struct NumpyType {
  std::string descr{};
  std::optional<Dtype> dtype{};
  std::optional<std::int64_t> item_bytes{};  ///< Nothing for Python objects, which are pickled.
  std::endian byte_order = std::endian::little;
};

/// From a name such as "<f4" or "|S3". Throws FormatError.
NumpyType parse_numpy_type(std::string_view descr);

/// The bytes of a dense array. Throws if the shape is impossible.
std::int64_t array_bytes(const Dims& shape, std::int64_t item_bytes);

/// An array in C or Fortran order, with a new storage in `dump`. `read` gives its bytes.
DumpTensor make_array(Dump& dump, const NumpyType& type, const Dims& shape, bool fortran_order,
                      std::function<Bytes()> read);

}  // namespace strideguard::detail
