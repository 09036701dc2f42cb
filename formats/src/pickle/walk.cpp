#include "pickle/walk.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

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
  Walk(const Pickle& pickle, std::string_view prefix, TensorReader& reader)
      : leads_(find_leads(pickle)), on_path_(leads_.size()), prefix_(prefix), reader_(reader) {}

  /// Light, so that a file with too many tensors is refused before they take much memory.
  struct Sighting {
    const DumpTensor* tensor;
    std::uint32_t node;
    std::string name;
    std::string module_name;
  };
  std::deque<Sighting> sightings;

  void visit(const Node& node) {
    if (++steps_ > limits::walk_steps) {
      fail("its objects can be reached along more than ", limits::walk_steps, " paths");
    }
    if (!leads_[node.number] || on_path_[node.number]) return;
    if (depth_ > limits::nesting) {
      fail("its objects are nested more than ", limits::nesting, " deep");
    }

    ++depth_;
    on_path_[node.number] = true;
    if (const DumpTensor* tensor = reader_.read(node)) {
      sight(*tensor, node);
      // A subclass without data of its own, such as DTensor, keeps its tensors as attributes.
      const bool is_wrapper = tensor->kind == DumpTensor::Kind::meta &&
                              node.callable->text.starts_with("_rebuild_from_type");
      if (tensor->descr == "|O" && node.state != nullptr) visit(node.state->at(4));
      if (is_wrapper) visit_state(node.arguments->at(3));
    } else {
      if (node.kind == Kind::call) visit_arguments(node);
      visit_items(node);
      if (node.state != nullptr) visit_state(*node.state);
    }
    on_path_[node.number] = false;
    --depth_;
  }

 private:
  /// One step of a path. Its text is made only if a tensor is found.
  struct Step {
    const Node* key;
    std::size_t index;
  };

  void sight(const DumpTensor& tensor, const Node& node) {
    require_room_for(sightings.size() + 1);
    const bool is_in_module = path_.size() >= 2 && (is_key(path_.end()[-2], "_parameters") ||
                                                    is_key(path_.end()[-2], "_buffers"));
    const Sighting& added = sightings.emplace_back(
        Sighting{&tensor, node.number, name(false), is_in_module ? name(true) : ""});
    name_bytes_ += added.name.size();
    if (name_bytes_ > limits::all_names_bytes) {
      fail("its tensors' names take more than ", bytes_text(limits::all_names_bytes));
    }
  }

  static bool is_key(Step step, std::string_view text) {
    return step.key != nullptr && step.key->text == text;
  }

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
    if (!has_pairs_as_argument(call)) return visit(arguments);
    for (const Node* pair : arguments.at(0).items) visit_child({&pair->at(0), 0}, pair->at(1));
  }

  void visit_state(const Node& state) {
    for (const Node* part : parts_of_state(state)) visit(*part);
  }

  std::string name(bool as_in_state_dict) const {
    std::string text(prefix_);
    const char* mark = text.empty() ? "" : ".";
    for (std::size_t i = 0; i < path_.size() && text.size() <= limits::name_bytes; ++i) {
      const Step step = path_[i];
      if (as_in_state_dict && (i + 2 == path_.size() || is_key(step, "_modules"))) continue;
      text += std::exchange(mark, ".");
      text += step.key != nullptr ? key_text(*step.key) : concat(step.index);
    }
    return text;
  }

  std::vector<bool> leads_;
  std::vector<bool> on_path_;
  int depth_ = 0;
  std::string_view prefix_;
  TensorReader& reader_;
  std::vector<Step> path_;
  std::size_t steps_ = 0;
  std::size_t name_bytes_ = 0;
};

}  // namespace

void collect_tensors(const Pickle& pickle, const Bytes& program, const StorageSource& storages,
                     std::string_view prefix, Dump& dump) {
  TensorReader reader(dump, storages, program.owner);
  Walk walk(pickle, prefix, reader);
  walk.visit(pickle.root());

  PickledForm form{program, {}};
  dump.tensors.reserve(dump.tensors.size() + walk.sightings.size());
  for (Walk::Sighting& sighting : walk.sightings) {
    DumpTensor tensor = *sighting.tensor;
    tensor.name = std::move(sighting.name);
    tensor.module_name = std::move(sighting.module_name);
    add_tensor(dump, std::move(tensor));
    form.nodes.push_back(sighting.node);
  }
  dump.pickled = std::make_shared<const PickledForm>(std::move(form));
}

std::vector<const PickleNode*> parts_of_state(const PickleNode& state) {
  const bool has_slots = state.kind == Kind::sequence && state.items.size() == 2 &&
                         state.items[1]->keyed &&
                         (state.items[0]->keyed || state.items[0]->kind == Kind::none);
  return has_slots ? state.items : std::vector{&state};
}

}  // namespace strideguard::detail
