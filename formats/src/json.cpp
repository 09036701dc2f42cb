#include "json.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// A first pass, for what the parser lets by: it would keep the last of two equal keys, and lose
/// what the first one said. (Its own callback could do this, but takes quadratic time.)
class FirstPass : public Json::json_sax_t {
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

}  // namespace

Json parse_json(std::string_view text) {
  FirstPass first_pass;
  Json::sax_parse(text, &first_pass);
  return Json::parse(text);
}

std::optional<std::int64_t> whole_number(const Json& value) {
  if (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX) return std::nullopt;
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const double real = value.get<double>();
  if (real != std::trunc(real) || std::abs(real) >= 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(real);
}

void require_version(const Json& root, std::string_view noun) {
  if (!root.contains("version")) fail("the ", noun, " lacks \"version\": 1");
  if (whole_number(root["version"]) == 1) return;
  fail("the ", noun, "'s version is ", root["version"].dump().substr(0, 20),
       ", and must be the number 1");
}

JsonObject::JsonObject(const Json& object, std::string place,
                       std::span<const std::string_view> keys)
    : object_(object), place_(std::move(place)) {
  const std::string subject = place_.empty() ? "it" : place_;
  if (!object.is_object()) fail(subject, " must be an object");
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(keys, key) > 0) continue;
    fail(subject, " has the unknown key ", excerpt(key), did_you_mean(key, keys));
  }
}

const Json* JsonObject::find(std::string_view key) const {
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

std::optional<std::string> JsonObject::text(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) wrong(key, "must be a string");
  return value->get<std::string>();
}

std::optional<std::int64_t> JsonObject::count(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const std::optional<std::int64_t> number = whole_number(*value);
  if (!number || *number < 0) wrong(key, "must be a whole number from 0 to 2^63 - 1");
  return number;
}

std::string JsonObject::place_of(std::string_view key) const {
  return concat(place_, place_.empty() ? "" : ".", key);
}

void JsonObject::wrong(std::string_view key, std::string_view problem) const {
  fail(place_of(key), " ", problem);
}

}  // namespace strideguard::detail
