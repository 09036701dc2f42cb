#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Json = nlohmann::json;

/// A first pass, for what the parser lets by: it would keep the last of two equal keys, and lose
/// what the first one said. (Its own callback could do this, but takes quadratic time.)
class Screen : public Json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(std::int64_t) override { return true; }
  bool number_unsigned(std::uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(Json::binary_t&) override { return true; }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) {
      fail("the key ", excerpt(name), " appears twice in one object");
    }
    return true;
  }
  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("it is not valid JSON: ", message.substr(message.find("] ") + 2, 200));
  }

 private:
  bool enter() {
    if (std::ssize(keys_) == limits::nesting) {
      fail("its JSON is nested more than ", limits::nesting, " deep");
    }
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

Json parse(std::string_view text) {
  Screen screen;
  Json::sax_parse(text, &screen);
  return Json::parse(text);
}

/// A whole number, even if it was written as 8.0 or 1e6.
std::optional<std::int64_t> whole_number(const Json& value) {
  if (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX) return std::nullopt;
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const double real = value.get<double>();
  if (real != std::trunc(real) || std::abs(real) >= 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(real);
}

/// One entry of "tensors". A key whose value is null counts as left out.
class Entry {
 public:
  Entry(const Json& object, std::size_t index)
      : object_(object), place_(concat("tensors[", index, "]")) {
    if (!object.is_object()) fail(place_, " must be an object");
    constexpr auto known = std::to_array<std::string_view>(
        {"name", "dtype", "shape", "strides", "offset", "storage", "storage_bytes"});
    for (const auto& [key, value] : object.items()) {
      if (std::ranges::count(known, key) > 0) continue;
      fail(place_, " has the unknown key ", excerpt(key),
           "; the keys are name, dtype, shape, strides, offset, storage and storage_bytes");
    }
  }

  std::optional<std::string> text(const char* key) const {
    if (!has(key)) return std::nullopt;
    if (!object_[key].is_string()) wrong(key, "must be a string");
    return object_[key].get<std::string>();
  }

  std::optional<std::int64_t> count(const char* key) const {
    if (!has(key)) return std::nullopt;
    const std::optional<std::int64_t> number = whole_number(object_[key]);
    if (!number || *number < 0) wrong(key, "must be a whole number from 0 to 2^63 - 1");
    return number;
  }

  std::optional<Dims> dims(const char* key) const {
    if (!has(key)) return std::nullopt;
    if (!object_[key].is_array()) wrong(key, "must be a list");
    if (object_[key].size() > limits::rank) {
      wrong(key, concat("has more than ", limits::rank, " axes"));
    }
    Dims dims;
    for (const Json& value : object_[key]) {
      const std::optional<std::int64_t> number = whole_number(value);
      if (!number) {
        wrong(key, concat("must hold whole numbers of 64 bits, not ", excerpt(value.dump())));
      }
      dims.push_back(*number);
    }
    return dims;
  }

  [[noreturn]] void wrong(const char* key, std::string_view problem) const {
    fail(place_, ".", key, " ", problem);
  }

 private:
  bool has(const char* key) const { return object_.contains(key) && !object_[key].is_null(); }

  const Json& object_;
  std::string place_;
};

DumpTensor read_tensor(const Entry& entry) {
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
  const Json root = parse(text);
  if (!root.is_object() || !root.contains("tensors") || !root["tensors"].is_array()) {
    fail("it is JSON, but not a layout file: there is no \"tensors\" list");
  }
  if (!root.contains("version")) fail("the layout file lacks \"version\": 1");
  if (whole_number(root["version"]) != 1) {
    fail("the layout file's version is ", root["version"].dump().substr(0, 20),
         ", and must be the number 1");
  }

  Dump dump{.format = Dump::Format::layout};
  std::map<std::int64_t, std::size_t> storages;
  for (const Json& object : root["tensors"]) {
    const Entry entry(object, dump.tensors.size());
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
