#include "json.hpp"

#include <algorithm>
#include <cmath>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

[[noreturn]] void fail_as_too_deep() {
  fail("its JSON is nested more than ", limits::nesting, " deep");
}

/// Reads JSON, and builds nothing.
class Skim : public Json::json_sax_t {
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
  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    std::string_view message = error.what();
    const bool ends_early = message.find("unexpected end of input") != std::string_view::npos ||
                            message.find("missing closing quote") != std::string_view::npos;
    message = message.substr(message.find("] ") + 2, 200);
    fail("it is not valid JSON", ends_early ? ", and may be truncated: " : ": ", message);
  }

 protected:
  int depth = 0;

 private:
  bool enter() {
    if (depth++ == limits::nesting) fail_as_too_deep();
    return true;
  }
  bool leave() { return depth-- > 0; }
};

/// By brackets and commas alone, so that text past a limit is refused far sooner than it is parsed.
void require_modest(std::string_view text) {
  std::vector<std::size_t> items;  // Of each list or object that is open.
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (c == '[' || c == '{') {
      if (items.size() == limits::nesting) fail_as_too_deep();
      items.push_back(0);
    }
    if (items.empty()) continue;
    if (c == ']' || c == '}') items.pop_back();
    if (c != '[' && c != '{' && c != ',') continue;
    if (++values > limits::objects) fail("its JSON has more than ", limits::objects, " values");
    if (++items.back() > limits::tensors) {
      fail("a list or object in its JSON has more than ", limits::tensors, " items");
    }
  }
}

/// Builds the document as it is read. The library's own builder would keep the last of two equal
/// keys, and its callback for refusing them takes quadratic time.
class DocumentBuilder : public Skim {
 public:
  explicit DocumentBuilder(Json& root) : next_(&root) {}

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(std::int64_t value) override { return put(value); }
  bool number_unsigned(std::uint64_t value) override { return put(value); }
  bool number_float(double value, const std::string&) override { return put(value); }
  bool string(std::string& value) override { return put(value); }
  bool start_object(std::size_t) override { return open(Json::object()); }
  bool start_array(std::size_t) override { return open(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool key(std::string& name) override {
    const auto [member, is_new] = open_.back()->emplace(name, nullptr);
    if (!is_new) fail("the key ", excerpt(name), " appears twice in one object");
    next_ = &*member;
    return true;
  }

 private:
  bool put(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }
  bool open(Json container) {
    put(std::move(container));
    open_.push_back(next_);
    return true;
  }

  std::vector<Json*> open_;
  Json* next_;  ///< Where the next value goes, unless that is into a list.
};

struct KeySearch : Skim {
  explicit KeySearch(std::span<const std::string_view> keys) : wanted(keys) {}

  bool key(std::string& name) override {
    if (depth != 1) return true;
    if (const auto key = std::ranges::find(wanted, name); key != wanted.end()) found = *key;
    return found.empty();
  }

  std::span<const std::string_view> wanted;
  std::string_view found;
};

}  // namespace

std::string json_text(const nlohmann::ordered_json& json) {
  constexpr bool ascii_only = true;
  return json.dump(-1, ' ', ascii_only, nlohmann::ordered_json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  require_modest(text);
  Json root;
  DocumentBuilder builder(root);
  Json::sax_parse(text, &builder);
  return root;
}

std::string_view first_top_key(std::string_view text, std::span<const std::string_view> wanted) {
  KeySearch search(wanted);
  Json::sax_parse(text, &search);
  return search.found;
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
  if (keys.empty()) return;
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

const Json* JsonObject::axes(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return nullptr;
  if (!list->is_array()) wrong(key, "must be a list");
  if (list->size() > limits::rank) wrong(key, concat("has more than ", limits::rank, " axes"));
  return list;
}

std::optional<Dims> JsonObject::dims(std::string_view key) const {
  const Json* list = axes(key);
  if (list == nullptr) return std::nullopt;
  Dims numbers;
  for (const Json& value : *list) {
    const std::optional<std::int64_t> number = whole_number(value);
    if (!number) {
      wrong(key, concat("must hold whole numbers of 64 bits, not ", excerpt(value.dump())));
    }
    numbers.push_back(*number);
  }
  return numbers;
}

std::string JsonObject::place_of(std::string_view key) const { return joined(place_, key); }

void JsonObject::wrong(std::string_view key, std::string_view problem) const {
  fail(place_of(key), " ", problem);
}

}  // namespace strideguard::detail
