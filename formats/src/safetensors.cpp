#include <algorithm>
#include <tuple>

#include "dtype_names.hpp"
#include "json.hpp"
#include "numpy_array.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

struct Entry {
  std::int64_t begin;
  std::int64_t end;
  const std::string* name;
  const Json* fields;
};

JsonObject fields_of(const std::string& name, const Json& fields) {
  return {fields, excerpt(name), {}};
}

Entry locate(const std::string& name, const Json& fields) {
  const JsonObject entry = fields_of(name, fields);
  const Dims range = entry.dims("data_offsets").value_or(Dims{});
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    entry.wrong("data_offsets", "must be [start, end], with 0 <= start <= end");
  }
  return {range[0], range[1], &name, &fields};
}

DumpTensor read_tensor(const Entry& place) {
  const JsonObject entry = fields_of(*place.name, *place.fields);
  const std::optional<std::string> code = entry.text("dtype");
  const std::optional<Dims> shape = entry.dims("shape");
  if (!code) entry.wrong("dtype", "is missing");
  if (!shape) entry.wrong("shape", "is missing");
  DumpTensor tensor{
      .name = *place.name, .dtype = dtype_named(&DtypeNames::safetensors, *code), .shape = *shape};

  // The header counts 4-bit values, and PyTorch their pairs.
  if (tensor.dtype == Dtype::float4_e2m1fn_x2) {
    if (shape->empty() || (*shape)[shape->size() - 1] % 2 != 0) {
      tensor.dtype.reset();
    } else {
      tensor.shape[shape->size() - 1] /= 2;
    }
  }
  // A type that PyTorch lacks, such as F6_E2M3, is kept by name.
  if (!tensor.dtype) tensor.descr = code->substr(0, 80);
  const std::int64_t bytes = array_bytes(tensor.shape, tensor.dtype ? info(*tensor.dtype).size : 0);
  if (tensor.dtype && bytes != place.end - place.begin) {
    entry.wrong("data_offsets", concat("span ", place.end - place.begin, " bytes, and ", *code, " ",
                                       shape_text(*shape), " takes ", bytes));
  }
  tensor.strides = contiguous_strides(tensor.shape);
  return tensor;
}

std::map<std::string, std::string> read_metadata(const Json& object) {
  std::map<std::string, std::string> metadata;
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items()) {
    metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return metadata;
}

}  // namespace

Dump read_safetensors(const Bytes& contents) {
  const std::string_view file = contents.view;
  require_bytes(file.size(), 8, "its header");
  const std::uint64_t length = little_endian(file, 8);
  if (length > limits::json_bytes) {
    fail("its safetensors header claims ", length, " bytes, and the limit is ",
         bytes_text(limits::json_bytes));
  }
  const std::size_t data_begin = 8 + length;
  require_bytes(file.size(), data_begin, "its safetensors header");
  const Json header = parse_json(file.substr(8, length));
  if (!header.is_object()) fail("its safetensors header is not an object");

  Dump dump{.format = Dump::Format::safetensors};
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") {
      dump.metadata = read_metadata(fields);
    } else {
      entries.push_back(locate(name, fields));
    }
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::tie(e.begin, e.end); });

  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      fail("tensor ", excerpt(*entry.name), entry.begin < end ? " overlaps" : " leaves a gap after",
           " the data before it, which safetensors forbids");
    }
    end = entry.end;
  }
  require_bytes(file.size(), data_begin + end, "its data");
  if (const std::size_t extra = file.size() - data_begin - end; extra > 0) {
    fail("it has ", extra, " bytes after its last tensor, which safetensors forbids");
  }

  dump.tensors.reserve(entries.size());
  for (const Entry& entry : entries) {
    DumpTensor tensor = read_tensor(entry);
    tensor.storage = dump.storages.size();
    const Bytes data{file.substr(data_begin + entry.begin, entry.end - entry.begin),
                     contents.owner};
    dump.storages.push_back({.bytes = entry.end - entry.begin, .read = reader_of(data)});
    add_tensor(dump, std::move(tensor));
  }
  return dump;
}

}  // namespace strideguard::detail
