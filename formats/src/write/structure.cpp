#include "write/structure.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "pickle/array.hpp"

namespace strideguard::detail {
namespace {

using Node = PickleNode;
using Kind = PickleNode::Kind;

std::string dotted_name(const Node& global) {
  if (global.kind != Kind::global) return "a class that was saved with its source";
  return concat(global.callable->text.substr(0, 80), ".", global.text.substr(0, 80));
}

/// Calls that only make a value, and that weights_only=True allows.
bool is_plain_call(const Node& call) {
  constexpr auto allowed =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"torch", "Size"},
                                                                    {"torch", "device"},
                                                                    {"_codecs", "encode"},
                                                                    {"collections", "Counter"},
                                                                    {"__builtin__", "set"},
                                                                    {"builtins", "set"},
                                                                    {"__builtin__", "complex"},
                                                                    {"builtins", "complex"}});
  return call.arguments->kind == Kind::sequence && call.items.empty() && call.state == nullptr &&
         std::ranges::any_of(allowed,
                             [&](auto name) { return call.calls(name.first, name.second); });
}

bool is_list(const Node& node) {
  return node.made_by == Opcode::empty_list || node.made_by == Opcode::list;
}
bool is_set(const Node& node) {
  return node.made_by == Opcode::empty_set || node.made_by == Opcode::frozenset;
}

/// Throws FormatError where the copy would not load, or would be no true one.
class Copier {
 public:
  Copier(const Pickle& pickle, const TorchArchive& archive,
         std::map<std::uint32_t, const std::optional<DumpTensor>*> tensors)
      : archive_(archive), tensors_(std::move(tensors)), is_written_(pickle.nodes().size()) {
    copy(pickle.root());
    for (const auto& [node, tensor] : tensors_) {
      if (*tensor && !is_written_[node]) fail("a tensor has no place");
    }
  }

  std::string finish(Losses& losses) && {
    for (const std::string& name : flattened_) {
      losses.add("Objects became plain containers or values", name);
    }
    for (const std::string& name : dropped_) losses.add("Replaced with None", name);
    if (dropped_attributes_) losses.add("Tensors lost their subclass and any attributes");
    return std::move(out_).finish();
  }

 private:
  void copy(const Node& node) {
    if (is_written_[node.number]) return out_.add(Opcode::long_binget, memo_key(node));
    if (++depth_ > 2 * limits::nesting || ++steps_ > limits::copy_steps) fail("it is too tangled");
    write(node);
    if (node.kind > Kind::real) remember(node);
    --depth_;
  }

  static std::string memo_key(const Node& node) { return little_endian_bytes(node.number, 4); }

  /// A container is remembered before it is filled, since it may hold itself.
  void remember(const Node& node) {
    if (!is_written_[node.number]) out_.add(Opcode::long_binput, memo_key(node));
    is_written_[node.number] = true;
  }

  void write(const Node& node) {
    switch (node.kind) {
      case Kind::none:
        return out_.add(Opcode::none);
      case Kind::boolean:
        return out_.boolean(node.integer != 0);
      case Kind::integer:
        return out_.integer(node.integer);
      case Kind::big_integer:
        if (node.text.empty() || node.text.size() > 255) return drop("a very large integer");
        return out_.big_integer(node.text);
      case Kind::real:
        return out_.real(node.as_real());
      case Kind::text:
        return out_.text(node.text);
      case Kind::bytes:
        return write_bytes(node.text);
      case Kind::sequence:
        return write_sequence(node);
      case Kind::dict:
        return write_dict(node, {&node});
      case Kind::global:
        if (node.callable->text != "torch" || !parse_dtype(node.text))
          return drop(dotted_name(node));
        return out_.global("torch", to_string(*parse_dtype(node.text)));
      case Kind::call:
        return write_call(node);
      case Kind::persistent:
        return drop("a storage without a tensor");
    }
  }

  void drop(std::string what) {
    dropped_.insert(std::move(what));
    out_.add(Opcode::none);
  }

  void write_bytes(std::string_view bytes) {
    out_.call("_codecs", "encode", [&] {
      out_.text(latin1_to_utf8(bytes));
      out_.text("latin1");
    });
  }

  void write_items(const Node& node) {
    for (const Node* item : node.items) copy(*item);
  }

  void write_list(const Node& node, bool is_the_node) {
    out_.add(Opcode::empty_list);
    if (is_the_node) remember(node);
    out_.add(Opcode::mark);
    write_items(node);
    out_.add(Opcode::appends);
  }

  void write_sequence(const Node& node) {
    if (is_list(node)) return write_list(node, true);
    if (!is_set(node)) return out_.tuple([&] { write_items(node); });
    if (!are_keys(node)) return drop("a set of objects");
    out_.call("builtins", "set", [&] { write_list(node, false); });
  }

  /// Whether its copy can be hashed, and differs from the copy of any other key.
  bool is_key(const Node& node, int depth = 0) {
    if (++steps_ > limits::copy_steps || depth > 8) return false;
    if (node.kind == Kind::sequence)
      return !is_list(node) && !is_set(node) && are_keys(node, depth + 1);
    if (node.kind == Kind::global) return node.callable->text == "torch" && parse_dtype(node.text);
    return node.kind <= Kind::bytes || node.calls("_codecs", "encode") ||
           node.calls("torch", "device") || read_pickled_scalar(node);
  }
  bool are_keys(const Node& sequence, int depth = 0) {
    return std::ranges::all_of(sequence.items,
                               [&](const Node* item) { return is_key(*item, depth); });
  }

  void write_pair(const Node& key, const Node& value) {
    if (!is_key(key)) fail("a key is an object");
    copy(key);
    copy(value);
  }

  /// One dict for `node`, with the pairs of each of `dicts`.
  void write_dict(const Node& node, const std::vector<const Node*>& dicts) {
    if (node.calls("collections", "OrderedDict")) {
      out_.call("collections", "OrderedDict", [] {});
    } else {
      out_.add(Opcode::empty_dict);
    }
    remember(node);
    out_.add(Opcode::mark);
    if (has_pairs_as_argument(node)) {
      for (const Node* pair : node.arguments->at(0).items) write_pair(pair->at(0), pair->at(1));
    }
    for (const Node* dict : dicts) {
      for (std::size_t i = 0; dict->keyed && i < dict->items.size(); i += 2) {
        write_pair(*dict->items[i], *dict->items[i + 1]);
      }
    }
    out_.add(Opcode::setitems);
  }

  void write_call(const Node& call) {
    if (const auto found = tensors_.find(call.number); found != tensors_.end()) {
      const std::optional<DumpTensor>& tensor = *found->second;
      if (restores_attributes(call)) dropped_attributes_ = true;
      return tensor ? archive_.pickle_tensor(out_, *tensor) : out_.add(Opcode::none);
    }
    if (const std::optional<Scalar> scalar = read_pickled_scalar(call))
      return write_scalar(*scalar);
    if (call.calls("__builtin__", "bytes") && call.arguments->items.empty()) return write_bytes("");
    if (is_plain_call(call)) {
      if (call.callable->text == "set" && !call.arguments->items.empty() &&
          !are_keys(call.arguments->at(0))) {
        return drop("a set of objects");
      }
      return out_.call(call.callable->callable->text, call.callable->text,
                       [&] { write_items(*call.arguments); });
    }
    if (!call.calls("collections", "OrderedDict")) return write_object(call);
    write_dict(call, {&call});
    if (call.state == nullptr || call.state->kind != Kind::dict) return;
    copy(*call.state);  // A state_dict's _metadata, which load_state_dict() reads.
    out_.add(Opcode::build);
  }

  void write_scalar(const Scalar& scalar) {
    flattened_.insert("NumPy's scalars");
    if (const bool* flag = std::get_if<bool>(&scalar)) return out_.boolean(*flag);
    if (const auto* text = std::get_if<std::string>(&scalar)) return out_.text(*text);
    const auto& number = std::get<Number>(scalar);
    if (const double* real = std::get_if<double>(&number)) return out_.real(*real);
    if (const auto* integer = std::get_if<std::int64_t>(&number)) return out_.integer(*integer);
    out_.big_integer(little_endian_bytes(std::get<std::uint64_t>(number), 9));
  }

  void write_object(const Node& call) {
    std::vector<const Node*> dicts{&call};
    if (call.state != nullptr)
      std::ranges::copy(parts_of_state(*call.state), std::back_inserter(dicts));
    const bool has_keys = std::ranges::any_of(dicts, &Node::keyed);
    if (!has_keys && call.items.empty() && call.state == nullptr && call.arguments->items.empty()) {
      return drop(dotted_name(*call.callable));
    }
    flattened_.insert(dotted_name(*call.callable));
    if (has_keys) return write_dict(call, dicts);
    if (!call.items.empty()) return write_list(call, true);
    if (call.state != nullptr) return copy(*call.state);
    if (is_type_tag(call)) return copy(call.arguments->at(0));
    write_arguments(call);
  }

  /// Of an object that is nothing else, as a path, a frozenset and a member of an Enum are.
  void write_arguments(const Node& call) {
    const std::vector<const Node*>& arguments = call.arguments->items;
    if (dotted_name(*call.callable).starts_with("pathlib.")) {
      std::filesystem::path path;
      for (const Node* part : arguments) path /= part->text;
      return out_.text(path.string());
    }
    const bool is_value = call.made_by == Opcode::reduce && arguments.size() == 1;
    if (is_value && call.callable->text == "frozenset" && are_keys(*arguments.front())) {
      return out_.call("builtins", "set", [&] { write_list(*arguments.front(), false); });
    }
    copy(is_value && arguments.front()->kind <= Kind::bytes ? *arguments.front() : *call.arguments);
  }

  const TorchArchive& archive_;
  std::map<std::uint32_t, const std::optional<DumpTensor>*> tensors_;
  PickleWriter out_;
  std::vector<bool> is_written_;
  std::set<std::string> flattened_;
  std::set<std::string> dropped_;
  bool dropped_attributes_ = false;
  int depth_ = 0;
  std::size_t steps_ = 0;
};

}  // namespace

std::optional<std::string> copy_structure(const PickledForm& form,
                                          std::span<const std::optional<DumpTensor>> replacements,
                                          const TorchArchive& archive, Losses& losses) try {
  std::map<std::uint32_t, const std::optional<DumpTensor>*> tensors;
  for (std::size_t i = 0; i < form.nodes.size(); ++i)
    tensors.emplace(form.nodes[i], &replacements[i]);
  const Pickle pickle(form.program.view);
  return Copier(pickle, archive, std::move(tensors)).finish(losses);
} catch (const FormatError&) {
  return std::nullopt;
}

}  // namespace strideguard::detail
