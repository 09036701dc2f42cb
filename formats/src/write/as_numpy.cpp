#include <cstring>

#include "dtype_names.hpp"
#include "search/signature.hpp"
#include "values/numbers.hpp"
#include "write/contiguous.hpp"
#include "write/pickle_writer.hpp"

namespace strideguard::detail {
namespace {

/// `descr` is a Python literal.
Payload npy_header(std::string_view descr, const Dims& shape) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += concat(size, ",");
  std::string text =
      concat("{'descr': ", descr, ", 'fortran_order': False, 'shape': (", sizes, ")}");
  constexpr std::size_t alignment = 64;
  const bool is_first_version = is_ascii(text) && text.size() < UINT16_MAX - alignment;
  const std::size_t length_bytes = is_first_version ? 2 : 4;
  text.append(-(npy_signature.size() + 2 + length_bytes + text.size() + 1) % alignment, ' ');
  return payload_of(concat(npy_signature, little_endian_bytes(is_first_version ? 1 : 3, 2),
                           little_endian_bytes(text.size() + 1, length_bytes), text, "\n"));
}

/// Each value of a narrow floating type is a float32 too.
Payload widened(Payload narrow, Dtype dtype) {
  const auto size = static_cast<std::size_t>(info(dtype).size);
  const std::int64_t count = narrow.bytes / info(dtype).size;
  return {std::min(count, INT64_MAX / 4) * 4,
          [narrow = std::move(narrow), dtype, size]() -> Stream {
            return [stream = narrow.open(), dtype, size](std::span<char> space) {
              std::string codes(space.size() / sizeof(float) * size, '\0');
              const std::size_t read = fill(stream, codes) / size;
              for (std::size_t i = 0; i < read; ++i) {
                const auto value = static_cast<float>(
                    as_double(number_at({&codes[i * size], size}, dtype, std::endian::little)));
                std::memcpy(&space[i * sizeof(float)], &value, sizeof(float));
              }
              return read * sizeof(float);
            };
          }};
}

/// Strings, dates, records and other types that PyTorch lacks, moved as the bytes that they are.
std::optional<std::vector<Payload>> opaque_array(ContiguousCopy& copy, const DumpTensor& array) {
  const bool is_record = array.descr.starts_with('[');
  if (array.kind != DumpTensor::Kind::numpy || array.dtype ||
      !copy.dump.storages[*array.storage].read ||
      (!is_record && array.descr.find_first_of("'\\\n") != std::string::npos)) {
    return std::nullopt;
  }
  const std::int64_t count = paper_view(copy.dump, array).count();
  const std::int64_t item_bytes =
      count == 0 ? 0 : *copy.dump.storages[*array.storage].bytes / count;
  const auto bytes = std::make_shared<DumpTensor>(array);
  bytes->dtype = Dtype::uint8;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    (*bytes->strides)[axis] *= item_bytes;
  }
  bytes->shape.push_back(item_bytes);
  bytes->strides->push_back(1);
  Payload values = copy.values(*bytes);
  values.open = [bytes, open = std::move(values.open)] { return open(); };
  return {
      {npy_header(is_record ? array.descr : concat("'", array.descr, "'"), array.shape), values}};
}

std::optional<std::vector<Payload>> npy_file(ContiguousCopy& copy, const DumpTensor& tensor) {
  if (auto pieces = opaque_array(copy, tensor)) return pieces;
  if (!copy.require_dense(tensor)) return std::nullopt;
  const DtypeInfo& type = info(*tensor.dtype);
  if (const std::string_view code = name_in(&DtypeNames::numpy, type.dtype); !code.empty()) {
    const std::string descr = concat(type.size == 1 ? "'|" : "'<", code, "'");
    return {{npy_header(descr, tensor.shape), copy.values(tensor)}};
  }
  if (type.kind != DtypeKind::floating) {
    copy.losses.add(concat("Left out, as NumPy has no ", type.name), tensor.name);
    return std::nullopt;
  }
  copy.losses.add(concat("Widened to float32, as NumPy has no ", type.name), tensor.name);
  return {{npy_header("'<f4'", tensor.shape), widened(copy.values(tensor), type.dtype)}};
}

}  // namespace

void write_as_npy(ContiguousCopy& copy) {
  if (copy.chosen.size() > 1) {
    fail("a .npy file holds one array, and there are ", copy.chosen.size(),
         "; choose one, or write .npz");
  }
  const auto pieces =
      copy.chosen.empty() ? std::nullopt : npy_file(copy, copy.dump.tensors[copy.chosen.front()]);
  if (!pieces) copy.fail_as_empty();
  if (!copy.dump.tensors[copy.chosen.front()].name.empty()) {
    copy.losses.add("A .npy file holds the values alone, without a name or anything beside them");
  }
  write_file(copy.path, *pieces);
}

void write_as_npz(ContiguousCopy& copy) {
  Keys keys(copy.losses);
  std::vector<ZipEntry> entries;
  for (const std::size_t i : copy.chosen) {
    const DumpTensor& tensor = copy.dump.tensors[i];
    if (auto pieces = npy_file(copy, tensor)) {
      // A name must not become a path for a program that unzips the file.
      entries.push_back(
          {keys.for_name(flat_name(tensor), "arr_0", "/\\:") + ".npy", std::move(*pieces)});
    }
  }
  if (entries.empty()) copy.fail_as_empty();
  copy.note_flattening(false);
  write_zip(copy.path, entries);
}

}  // namespace strideguard::detail
