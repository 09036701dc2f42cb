#include <algorithm>
#include <array>
#include <map>

#include <strideguard/contract_file.hpp>

#include "input/file.hpp"
#include "json.hpp"
#include "readers.hpp"
#include "search/signature.hpp"

namespace strideguard {
namespace detail {
namespace {

using Words = std::vector<std::string_view>;

/// The roles that a key belongs to.
enum Takers : std::uint8_t { tensors = 1, scalars = 2, strides_and_sizes = 4, all = 7 };

constexpr auto argument_keys = std::to_array<std::pair<std::string_view, int>>({
    {"name", all},
    {"role", all},
    {"list", tensors | strides_and_sizes},
    {"policy", all},
    {"optional", all},
    {"dtype", all},
    {"shape", tensors},
    {"same_shape", tensors},
    {"broadcast", tensors},
    {"layout", tensors},
    {"axis", tensors | strides_and_sizes},
    {"align", tensors},
    {"pitch_align", tensors},
    {"index_bits", tensors},
    {"memory", tensors},
    {"may_alias", tensors},
    {"overwrites", tensors},
    {"shared", tensors},
    {"convert", tensors},
    {"of", strides_and_sizes},
    {"count", strides_and_sizes},
    {"scale", strides_and_sizes},
});

Words key_names() {
  Words names;
  for (const auto& [name, takers] : argument_keys) names.push_back(name);
  return names;
}

/// The names of an enum's values, up to and with the last.
template <class Enum>
Words names_up_to(Enum last) {
  Words names;
  for (int i = 0; i <= static_cast<int>(last); ++i)
    names.push_back(to_string(static_cast<Enum>(i)));
  return names;
}

/// In lower case, and with "i32" or "u8" written out. NumPy counts bytes there, and Triton bits.
std::string spelt_out(std::string word) {
  std::ranges::transform(word, word.begin(), lower_case);
  for (const char* bits : {"8", "16", "32", "64"}) {
    if (word == concat("i", bits) || word == concat("s", bits)) return concat("int", bits);
    if (word == concat("u", bits)) return concat("uint", bits);
  }
  return word;
}

bool is_near_a_dtype(const std::string& given) {
  const std::string word = spelt_out(given);
  const auto is_near = [&](const DtypeInfo& row) {
    return 4 * edit_distance(word, row.name) <= std::min(word.size(), row.name.size());
  };
  const std::string_view stem = std::string_view(word).substr(0, word.find_first_of("0123456789"));
  constexpr std::array stems{"float", "bfloat", "int", "uint", "complex", "fp", "bf", "boolean"};
  return parse_dtype(word) || std::ranges::count(stems, stem) > 0 ||
         word.find('.') != std::string::npos || std::ranges::any_of(dtype_table, is_near);
}

/// How many arguments have each string as their dtype.
using DtypeUses = std::map<std::string, int>;

class ArgumentReader {
 public:
  ArgumentReader(const Json& object, std::string place, const DtypeUses& uses)
      : entry_(object, std::move(place), key_names()), uses_(uses) {}

  Parameter read() && {
    parameter_.name = entry_.text("name").value_or("");
    const std::optional<std::size_t> role = choice("role", {role_names.begin(), role_names.end()});
    if (!role) entry_.wrong("role", "is missing");
    parameter_.role = static_cast<Role>(*role);
    if (parameter_.name.empty() && !parameter_.is_derived()) entry_.wrong("name", "is missing");

    const Takers kind = parameter_.is_tensor()    ? tensors
                        : parameter_.is_derived() ? strides_and_sizes
                                                  : scalars;
    for (const auto& [key, takers] : argument_keys) {
      if ((takers & kind) != 0 || entry_.find(key) == nullptr) continue;
      entry_.wrong(key, concat("does not apply to the role \"", role_names[*role], "\""));
    }

    parameter_.list = flag("list");
    parameter_.optional = flag("optional");
    if (const auto policy = choice("policy", names_up_to(Policy::off))) {
      parameter_.policy = static_cast<Policy>(*policy);
    }
    read_dtype();
    if (kind == tensors) read_tensor();
    if (kind == strides_and_sizes) read_derived();
    return std::move(parameter_);
  }

 private:
  void read_tensor() {
    read_shape();
    Layout& layout = parameter_.layout;
    layout.kind =
        static_cast<Layout::Kind>(choice("layout", names_up_to(Layout::Kind::strided)).value_or(0));
    if (const std::optional<int> given = axis()) {
      if (!layout.uses_axis()) entry_.wrong("axis", "applies only to unit_stride and dense_from");
      layout.axis = *given;
    } else if (layout.kind == Layout::Kind::dense_from) {
      entry_.wrong("axis", "is missing, and dense_from needs it");
    }
    layout.pitch_align = entry_.count("pitch_align").value_or(1);
    parameter_.align = entry_.count("align").value_or(1);
    const std::int64_t bits = entry_.count("index_bits").value_or(64);
    if (bits != 32 && bits != 64)
      entry_.wrong("index_bits", concat("must be 32 or 64, not ", bits));
    parameter_.index_bits = static_cast<int>(bits);
    for (const std::string& place : names("memory")) {
      index_of("memory", place, {"device", "peer", "host"});
      parameter_.peer_memory = parameter_.peer_memory || place == "peer";
      parameter_.host_memory = parameter_.host_memory || place == "host";
    }
    parameter_.same_shape = names("same_shape");
    parameter_.may_alias = names("may_alias");
    parameter_.broadcast = flag("broadcast");
    parameter_.overwrites = flag("overwrites");
    parameter_.shared = flag("shared");
    parameter_.convert = flag("convert");
  }

  void read_derived() {
    parameter_.of = names("of");
    if (parameter_.of.empty()) entry_.wrong("of", "is missing");
    parameter_.is_count = flag("count");
    if (parameter_.is_count && parameter_.role != Role::size)
      entry_.wrong("count", "applies only to a size");
    if (!axis() && !parameter_.is_count) entry_.wrong("axis", "is missing");
    parameter_.axis = axis().value_or(Parameter::every_axis);
    parameter_.scale = entry_.count("scale").value_or(1);
    if (entry_.find("dtype") == nullptr) return;
    parameter_.value_type = std::exchange(parameter_.dtypes, {}).only();
    if (!parameter_.value_type || !info(*parameter_.value_type).is_integral()) {
      entry_.wrong("dtype", "of a stride or size must be one integer type");
    }
  }

  void read_shape() {
    const Json* shape = entry_.axes("shape");
    if (shape == nullptr) return;
    parameter_.shape.emplace();
    for (const Json& extent : *shape) {
      if (const std::optional<std::int64_t> size = whole_number(extent)) {
        parameter_.shape->emplace_back(*size);
      } else if (extent.is_string()) {
        parameter_.shape->emplace_back(extent.get<std::string>());
      } else {
        entry_.wrong("shape",
                     concat("must hold whole numbers and strings, not ", excerpt(extent.dump())));
      }
    }
  }

  void read_dtype() {
    const Json* dtype = entry_.find("dtype");
    if (dtype == nullptr) return;
    if (dtype->is_object()) {
      const JsonObject rule(*dtype, entry_.place_of("dtype"), Words{"promote"});
      parameter_.promote = names(rule, "promote");
      if (parameter_.promote.empty()) rule.wrong("promote", "must name at least one argument");
      return;
    }
    const std::vector<std::string> listed = names("dtype");
    if (listed.empty()) entry_.wrong("dtype", "must name at least one dtype");
    for (const std::string& name : listed) {
      if (const std::optional<Dtype> known = parse_dtype(name)) {
        parameter_.dtypes.insert(*known);
      } else if (dtype->is_string() && is_variable(name)) {
        parameter_.dtype_variable = name;
      } else {
        entry_.wrong("dtype",
                     concat("has ", excerpt(name), ", which is no dtype", near_dtype(name)));
      }
    }
  }

  /// A misspelt dtype must not pass for a variable, which would accept anything.
  bool is_variable(const std::string& name) const {
    return !name.empty() && !is_near_a_dtype(name) &&
           (lower_case(name.front()) != name.front() ||
            (uses_.contains(name) && uses_.at(name) > 1));
  }

  static std::string near_dtype(std::string name) {
    name.erase(0, name.find_last_of('.') + 1);
    name = spelt_out(name);
    const std::optional<Dtype> meant = parse_dtype(concat("torch.", name));
    return did_you_mean(meant ? to_string(*meant) : name, names_up_to(dtype_table.back().dtype));
  }

  std::size_t index_of(std::string_view key, const std::string& word, const Words& known) const {
    const auto found = std::ranges::find(known, word);
    if (found != known.end()) return found - known.begin();
    entry_.wrong(
        key,
        concat("has the unknown value ", excerpt(word), did_you_mean(word, known), " It takes ",
               list_text(std::vector<std::string>(known.begin(), known.end()), " or ")));
  }

  std::optional<std::size_t> choice(std::string_view key, const Words& known) const {
    const std::optional<std::string> word = entry_.text(key);
    return word ? std::optional(index_of(key, *word, known)) : std::nullopt;
  }

  bool flag(std::string_view key) const {
    const Json* value = entry_.find(key);
    if (value != nullptr && !value->is_boolean()) entry_.wrong(key, "must be true or false");
    return value != nullptr && value->get<bool>();
  }

  std::optional<int> axis() const {
    const Json* value = entry_.find("axis");
    if (value == nullptr) return std::nullopt;
    const std::optional<std::int64_t> number = whole_number(*value);
    constexpr auto rank = static_cast<std::int64_t>(limits::rank);
    if (!number || *number < -rank || *number >= rank) {
      entry_.wrong("axis", concat("must be a whole number from ", -rank, " to ", rank - 1));
    }
    return static_cast<int>(*number);
  }

  /// One string, or a list of them.
  static std::vector<std::string> names(const JsonObject& object, std::string_view key) {
    const Json* value = object.find(key);
    if (value == nullptr) return {};
    if (value->is_string()) return {value->get<std::string>()};
    if (!value->is_array() || !std::ranges::all_of(*value, &Json::is_string)) {
      object.wrong(key, "must be a name or a list of names");
    }
    return value->get<std::vector<std::string>>();
  }
  std::vector<std::string> names(std::string_view key) const { return names(entry_, key); }

  JsonObject entry_;
  const DtypeUses& uses_;
  Parameter parameter_;
};

Contract contract_of(const Json& root) {
  if (root.is_object() && root.contains("tensors") && !root.contains("args")) {
    fail("it is a layout file, not a contract");
  }
  const JsonObject top(root, "", Words{"version", "kernel", "args"});
  require_version(root, "contract");
  const Json* arguments = top.find("args");
  if (arguments == nullptr || !arguments->is_array()) top.wrong("args", "must be a list");
  if (arguments->size() > limits::contract_arguments) {
    top.wrong("args", concat("can have at most ", limits::contract_arguments, " entries"));
  }

  DtypeUses uses;
  for (const Json& argument : *arguments) {
    if (argument.contains("dtype") && argument["dtype"].is_string()) ++uses[argument["dtype"]];
  }
  std::vector<Parameter> parameters;
  for (const Json& argument : *arguments) {
    parameters.push_back(
        ArgumentReader(argument, concat("args[", parameters.size(), "]"), uses).read());
  }
  return {top.text("kernel").value_or("kernel"), std::move(parameters)};
}

void require_size(std::string_view json) {
  if (json.size() > limits::contract_bytes) {
    fail("a contract can have at most ", bytes_text(limits::contract_bytes));
  }
}

}  // namespace

Bytes read_file(const std::filesystem::path& path, std::size_t max_text_bytes,
                bool (*is_text)(std::string_view)) {
  return open_file(path, [=](std::string_view so_far) {
    if (so_far.size() > max_text_bytes && is_text(so_far))
      fail("it is larger than ", bytes_text(static_cast<std::int64_t>(max_text_bytes)));
  });
}

std::string as_text(const Bytes& bytes) { return to_utf8(bytes.view); }

Parameter parse_parameter(std::string_view json, std::string place) {
  return ArgumentReader(parse_json(json), std::move(place), {}).read();
}

}  // namespace detail

Contract parse_contract(std::string_view json) try {
  detail::require_size(json);
  const std::string text = detail::to_utf8(json);
  if (const auto cause = detail::failed_download(text)) detail::fail(*cause);
  return detail::contract_of(detail::parse_json(text));
} catch (const InvalidArgument& malformed) {
  detail::fail(malformed.what());
}

Contract read_contract(const std::filesystem::path& path) {
  return parse_contract(detail::open_file(path, detail::require_size).view);
}

}  // namespace strideguard
