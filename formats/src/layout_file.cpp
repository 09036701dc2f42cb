#include <array>
#include <map>

#include "json.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

constexpr auto tensor_keys = std::to_array<std::string_view>(
    {"name", "dtype", "shape", "strides", "offset", "storage", "storage_bytes"});

DumpTensor read_tensor(const JsonObject& entry) {
  const std::optional<std::string> dtype = entry.text("dtype");
  const std::optional<Dims> shape = entry.dims("shape");
  if (!dtype) entry.wrong("dtype", "is missing");
  if (!shape) entry.wrong("shape", "is missing");
  DumpTensor tensor{.name = entry.text("name").value_or(""),
                    .dtype = parse_dtype(*dtype),
                    .shape = *shape,
                    .strides = entry.dims("strides"),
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
    fail<NotADump>("it is JSON, but not a layout file: there is no \"tensors\" list");
  }
  if (!root.contains("version")) {
    fail<NotADump>("it is JSON, but not a layout file: it lacks \"version\": 1");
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
