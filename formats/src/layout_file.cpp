#include <array>
#include <map>

#include "json.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

constexpr auto tensor_keys = std::to_array<std::string_view>(
    {"name", "dtype", "shape", "strides", "offset", "storage", "storage_bytes"});

std::optional<Dims> read_dims(const JsonObject& entry, std::string_view key) {
  const Json* list = entry.find(key);
  if (list == nullptr) return std::nullopt;
  if (!list->is_array()) entry.wrong(key, "must be a list");
  if (list->size() > limits::rank)
    entry.wrong(key, concat("has more than ", limits::rank, " axes"));
  Dims dims;
  for (const Json& value : *list) {
    const std::optional<std::int64_t> number = whole_number(value);
    if (!number) {
      entry.wrong(key, concat("must hold whole numbers of 64 bits, not ", excerpt(value.dump())));
    }
    dims.push_back(*number);
  }
  return dims;
}

DumpTensor read_tensor(const JsonObject& entry) {
  const std::optional<std::string> dtype = entry.text("dtype");
  const std::optional<Dims> shape = read_dims(entry, "shape");
  if (!dtype) entry.wrong("dtype", "is missing");
  if (!shape) entry.wrong("shape", "is missing");
  DumpTensor tensor{.name = entry.text("name").value_or(""),
                    .dtype = parse_dtype(*dtype),
                    .shape = *shape,
                    .strides = read_dims(entry, "strides"),
                    .offset = entry.count("offset").value_or(0)};
  if (!tensor.dtype) {
    entry.wrong("dtype", concat("is ", excerpt(*dtype), ", not a name such as \"float32\""));
  }
  if (!tensor.strides) entry.wrong("strides", "is missing");
  return tensor;
}

}  // namespace

Dump read_layout_file(std::string_view text) {
  const Json root = parse_json(text);
  if (!root.is_object() || !root.contains("tensors") || !root["tensors"].is_array()) {
    fail("it is JSON, but not a layout file: there is no \"tensors\" list");
  }
  require_version(root, "layout file");

  Dump dump{.format = Dump::Format::layout};
  std::map<std::int64_t, std::size_t> storages;
  for (const Json& object : root["tensors"]) {
    const JsonObject entry(object, concat("tensors[", dump.tensors.size(), "]"), tensor_keys);
    DumpTensor tensor = read_tensor(entry);
    const std::optional<std::int64_t> number = entry.count("storage");
    const std::size_t next = dump.storages.size();
    tensor.storage = number ? storages.try_emplace(*number, next).first->second : next;
    if (tensor.storage == next) dump.storages.emplace_back();

    if (const std::optional<std::int64_t> bytes = entry.count("storage_bytes")) {
      std::optional<std::int64_t>& known = dump.storages[*tensor.storage].bytes;
      if (known && known != bytes) {
        entry.wrong("storage_bytes",
                    concat("is ", *bytes, ", and an earlier tensor gave that storage ", *known));
      }
      known = bytes;
    }
    add_tensor(dump, std::move(tensor));
  }
  return dump;
}

}  // namespace strideguard::detail
