#include "pickle_walk.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Node = PickleNode;
using Kind = PickleNode::Kind;

std::string real_text(double value) {
  std::array<char, 32> digits{};
  std::string text(digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// A dict key as Python's str() gives it, for the types that keys usually have.
std::string key_text(const Node& key, bool in_tuple = false) {
  switch (key.kind) {
    case Kind::none:
      return "None";
    case Kind::boolean:
      return key.integer != 0 ? "True" : "False";
    case Kind::integer:
      return concat(key.integer);
    case Kind::real:
      return real_text(std::bit_cast<double>(key.integer));
    case Kind::text:
    case Kind::bytes: {
      const std::string_view text = key.text.substr(0, limits::name_bytes + 1);
      return in_tuple ? concat("'", text, "'") : std::string(text);
    }
    default:
      break;
  }
  if (key.kind != Kind::sequence || in_tuple) return "<object>";
  std::string text;
  for (std::size_t i = 0; i < key.items.size() && text.size() <= limits::name_bytes; ++i) {
    text += concat(i == 0 ? "" : ", ", key_text(*key.items[i], true));
  }
  return concat("(", text, key.items.size() == 1 ? ",)" : ")");
}

/// TorchScript wraps some containers in a call that only tags their type.
bool is_type_tag(const Node& call) {
  return call.callable->kind == Kind::global &&
         call.callable->callable->text == "torch.jit._pickle";
}

/// For each node, whether a tensor can be reached from it. The rest of a checkpoint may be as deep
/// and as tangled as it likes.
std::vector<bool> find_leads(const Pickle& pickle) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> child_and_parent;
  std::vector<std::uint32_t> pending;
  for (const Node& node : pickle.nodes()) {
    const auto link = [&](const Node* child) {
      if (child != nullptr && (child->kind == Kind::call || !child->items.empty())) {
        child_and_parent.emplace_back(child->number, node.number);
      }
    };
    std::ranges::for_each(node.items, link);
    link(node.arguments);
    link(node.state);
    if (TensorReader::may_be_tensor(node)) pending.push_back(node.number);
  }
  std::ranges::sort(child_and_parent);

  std::vector<bool> leads(pickle.nodes().size());
  while (!pending.empty()) {
    const std::uint32_t child = pending.back();
    pending.pop_back();
    if (leads[child]) continue;
    leads[child] = true;
    for (const auto& edge : std::ranges::equal_range(child_and_parent, child, {},
                                                     [](auto pair) { return pair.first; })) {
      pending.push_back(edge.second);
    }
  }
  return leads;
}

class Walk {
 public:
  Walk(const Pickle& pickle, std::string_view prefix, TensorReader& reader, Dump& dump)
      : leads_(find_leads(pickle)), prefix_(prefix), reader_(reader), dump_(dump) {}

  void visit(const Node& node) {
    if (++steps_ > limits::walk_steps) {
      fail("its objects can be reached along more than ", limits::walk_steps, " paths");
    }
    if (!leads_[node.number]) return;
    if (std::ranges::count(ancestors_, &node) > 0) return;
    if (std::ssize(ancestors_) > limits::nesting) {
      fail("its objects are nested more than ", limits::nesting, " deep");
    }
    steps_ += ancestors_.size() / 8;  // The search above, so that depth cannot multiply the limit.

    ancestors_.push_back(&node);
    if (std::optional<DumpTensor> tensor = reader_.read(node)) {
      // A subclass without data of its own, such as DTensor, keeps its tensors as attributes.
      const bool is_wrapper = tensor->kind == DumpTensor::Kind::meta &&
                              node.callable->text.starts_with("_rebuild_from_type");
      tensor->name = name();
      name_bytes_ += tensor->name.size();
      if (name_bytes_ > limits::all_names_bytes) {
        fail("its tensors' names take more than ", bytes_text(limits::all_names_bytes));
      }
      const bool holds_objects = tensor->descr.ends_with("O8") && node.state != nullptr;
      add_tensor(dump_, std::move(*tensor));
      if (holds_objects) visit(node.state->at(4));
      if (is_wrapper) visit_state(node.arguments->at(3));
    } else {
      if (node.kind == Kind::call) visit_arguments(node);
      visit_items(node);
      if (node.state != nullptr) visit_state(*node.state);
    }
    ancestors_.pop_back();
  }

 private:
  /// One step of a path. Its text is made only if a tensor is found.
  struct Step {
    const Node* key;
    std::size_t index;
  };

  void visit_child(Step step, const Node& child) {
    path_.push_back(step);
    visit(child);
    path_.pop_back();
  }

  void visit_items(const Node& node) {
    for (std::size_t i = 0; i < node.items.size(); i += node.keyed ? 2 : 1) {
      visit_child({node.keyed ? node.items[i] : nullptr, i}, *node.items[node.keyed ? i + 1 : i]);
    }
  }

  void visit_arguments(const Node& call) {
    const Node& arguments = *call.arguments;
    if (is_type_tag(call)) return visit(arguments.at(0));
    if (!call.callable->is("collections", "OrderedDict") || arguments.items.empty()) {
      return visit(arguments);
    }
    // Python 2 passes the pairs to the constructor.
    for (const Node* pair : arguments.at(0).items) visit_child({&pair->at(0), 0}, pair->at(1));
  }

  /// The attributes, or for a class with __slots__ a pair of (attributes or None, slots).
  void visit_state(const Node& state) {
    const bool has_slots = state.kind == Kind::sequence && state.items.size() == 2 &&
                           state.items[1]->keyed &&
                           (state.items[0]->keyed || state.items[0]->kind == Kind::none);
    if (!has_slots) return visit(state);
    visit(*state.items[0]);
    visit(*state.items[1]);
  }

  std::string name() const {
    std::string text(prefix_);
    for (std::size_t i = 0; i < path_.size() && text.size() <= limits::name_bytes; ++i) {
      text += concat(i == 0 ? "" : ".",
                     path_[i].key != nullptr ? key_text(*path_[i].key) : concat(path_[i].index));
    }
    return text;
  }

  std::vector<bool> leads_;
  std::string_view prefix_;
  TensorReader& reader_;
  Dump& dump_;
  std::vector<const Node*> ancestors_;
  std::vector<Step> path_;
  std::size_t steps_ = 0;
  std::size_t name_bytes_ = 0;
};

}  // namespace

void collect_tensors(const Pickle& pickle, std::string_view prefix, TensorReader& reader,
                     Dump& dump) {
  Walk(pickle, prefix, reader, dump).visit(pickle.root());
}

}  // namespace strideguard::detail
