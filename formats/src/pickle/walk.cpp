#include "pickle/walk.hpp"

#include <algorithm>
#include <utility>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Node = PickleNode;
using Kind = PickleNode::Kind;

/// A real number as Python writes it, so that a whole one has a point.
std::string float_text(double value) {
  const std::string text = real_text(value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// A dict key as Python's str() gives it, for the types that keys usually have. Any other goes by
/// its place in the dict.
std::string key_text(const Node& key, std::size_t place, bool in_tuple = false) {
  switch (key.kind) {
    case Kind::none:
      return "None";
    case Kind::boolean:
      return key.integer != 0 ? "True" : "False";
    case Kind::integer:
      return concat(key.integer);
    case Kind::real:
      return float_text(key.as_real());
    case Kind::text:
    case Kind::bytes: {
      const std::string_view text = key.text.substr(0, limits::name_bytes + 1);
      return in_tuple ? concat("'", text, "'") : std::string(text);
    }
    default:
      break;
  }
  if (key.kind != Kind::sequence || in_tuple) return concat("<object ", place, ">");
  std::string text;
  for (std::size_t i = 0; i < key.items.size() && text.size() <= limits::name_bytes; ++i) {
    text += concat(i == 0 ? "" : ", ", key_text(*key.items[i], place, true));
  }
  return concat("(", text, key.items.size() == 1 ? ",)" : ")");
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

/// Finds each tensor along every path or, with `once`, enters each object by its shortest path
/// alone.
class Walk {
 public:
  struct TooManyPaths : std::exception {};

  Walk(const Pickle& pickle, std::string_view prefix, TensorReader& reader, bool once)
      : leads_(find_leads(pickle)),
        entered_(leads_.size()),
        prefix_(prefix),
        reader_(reader),
        once_(once) {
    // Enough for any sharing that is meant, and in proportion to the file.
    for (const Node& node : pickle.nodes()) {
      steps_left_ += 8 * (1 + std::ssize(node.items));
      sightings_left_ += 4 * std::ranges::count_if(node.items, [](const Node* item) {
                           return TensorReader::may_be_tensor(*item);
                         });
    }
  }

  /// Light, so that a file with too many tensors is refused before they take much memory.
  struct Sighting {
    const DumpTensor* tensor;
    std::uint32_t node;
    std::string name;
    std::string module_name;
  };
  std::deque<Sighting> sightings;

  void run(const Node& root) {
    visit(root);
    for (std::size_t next = 0; next < queue_.size(); ++next) {
      path_.clear();
      for (std::optional at = next; at; at = queue_[*at].parent) path_.push_back(queue_[*at].step);
      std::ranges::reverse(path_);
      queued_path_ = path_.size();
      current_ = next;
      entered_[queue_[next].node->number] = false;
      visit(*queue_[next].node);
    }
  }

 private:
  /// One step of a path. Its text is made only if a tensor is found.
  struct Step {
    const Node* key;
    std::size_t index;
  };
  struct Queued {
    const Node* node;
    Step step;
    std::optional<std::size_t> parent;
  };

  void visit(const Node& node) {
    if (--steps_left_ < 0) give_up("its objects can be reached along too many paths");
    if (!leads_[node.number]) return;
    const DumpTensor* tensor = reader_.read(node);
    if (tensor != nullptr && (once_ || !entered_[node.number])) sight(*tensor, node);
    if (entered_[node.number]) return;
    if (queued_path_ + depth_ > limits::nesting) {
      give_up(concat("its objects are nested more than ", limits::nesting, " deep"));
    }

    ++depth_;
    entered_[node.number] = true;
    if (tensor != nullptr) {
      visit_inside(*tensor, node);
    } else {
      if (node.kind == Kind::call) visit_arguments(node);
      visit_items(node);
      if (node.state != nullptr) visit_state(*node.state);
    }
    entered_[node.number] = once_;
    --depth_;
  }

  [[noreturn]] void give_up(const std::string& why) const {
    if (once_) fail(why);
    throw TooManyPaths();
  }

  /// An array of objects, and attributes: those that people attach, or all that a DTensor has.
  void visit_inside(const DumpTensor& tensor, const Node& call) {
    if (tensor.descr == "|O" && call.state != nullptr) visit(call.state->at(4));
    if (tensor.kind != DumpTensor::Kind::nested && restores_attributes(call)) {
      visit_state(call.arguments->at(3));
    }
  }

  void sight(const DumpTensor& tensor, const Node& node) {
    require_room_for(sightings.size() + 1);
    if (--sightings_left_ < 0) give_up("its tensors can be reached along too many paths");
    const bool is_in_module = path_.size() >= 2 && (is_key(path_.end()[-2], "_parameters") ||
                                                    is_key(path_.end()[-2], "_buffers"));
    const Sighting& added = sightings.emplace_back(
        Sighting{&tensor, node.number, name(false), is_in_module ? name(true) : ""});
    name_bytes_ += added.name.size();
    if (name_bytes_ > limits::all_names_bytes) {
      give_up(concat("its tensors' names take more than ", bytes_text(limits::all_names_bytes)));
    }
  }

  static bool is_key(Step step, std::string_view text) {
    return step.key != nullptr && step.key->text == text;
  }

  void visit_child(Step step, const Node& child) {
    if (once_ && path_.size() == queued_path_ && leads_[child.number] &&
        reader_.read(child) == nullptr) {
      if (!entered_[child.number]) queue_.push_back({&child, step, current_});
      entered_[child.number] = true;
      return;
    }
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
      text += step.key != nullptr ? key_text(*step.key, step.index / 2) : concat(step.index);
    }
    return text;
  }

  std::vector<bool> leads_;
  std::vector<bool> entered_;
  std::size_t depth_ = 0;
  std::string_view prefix_;
  TensorReader& reader_;
  bool once_;
  std::vector<Step> path_;
  std::deque<Queued> queue_;
  std::optional<std::size_t> current_;  ///< In the queue.
  std::size_t queued_path_ = 0;         ///< The length of its path.
  std::int64_t steps_left_ = 200'000;
  std::int64_t sightings_left_ = 20'000;
  std::size_t name_bytes_ = 0;
};

/// Arrays that all refer to one long string would each be scanned.
void require_own_bytes(const Pickle& pickle, const Dump& dump,
                       std::span<const DumpTensor> tensors) {
  constexpr std::int64_t may_be_shared = 64;
  auto left = static_cast<std::int64_t>(pickle.bytes());
  std::vector<bool> is_counted(dump.storages.size());
  for (const DumpTensor& tensor : tensors) {
    if (tensor.kind != DumpTensor::Kind::numpy || !tensor.dtype || is_counted[*tensor.storage])
      continue;
    is_counted[*tensor.storage] = true;
    left -= std::max(*dump.storages[*tensor.storage].bytes, may_be_shared) - may_be_shared;
    if (left < 0) fail("the pickle is damaged: its arrays need more bytes than it has");
  }
}

void collect(const Pickle& pickle, const Bytes& program, const StorageSource& storages,
             std::string_view prefix, Dump& dump, bool once) {
  TensorReader reader(dump, storages, program.owner);
  Walk walk(pickle, prefix, reader, once);
  walk.run(pickle.root());
  if (dump.format == Dump::Format::npy) require_room_in_row(walk.sightings.size());

  PickledForm form{program, {}};
  dump.tensors.reserve(dump.tensors.size() + walk.sightings.size());
  for (Walk::Sighting& sighting : walk.sightings) {
    DumpTensor tensor = *sighting.tensor;
    tensor.name = std::move(sighting.name);
    tensor.module_name = std::move(sighting.module_name);
    add_tensor(dump, std::move(tensor));
    form.nodes.push_back(sighting.node);
  }
  require_own_bytes(pickle, dump, std::span(dump.tensors).last(form.nodes.size()));
  dump.pickled = std::make_shared<const PickledForm>(std::move(form));
}

}  // namespace

void collect_tensors(const Pickle& pickle, const Bytes& program, const StorageSource& storages,
                     std::string_view prefix, Dump& dump) {
  // They are counted before any is built. A parameter is a wrapper, and so does not count.
  require_room_for(dump.tensors.size() +
                   std::ranges::count_if(pickle.nodes(), [](const Node& node) {
                     return TensorReader::may_be_tensor(node) &&
                            node.callable->text.starts_with("_rebuild_tensor");
                   }));
  const std::size_t storages_before = dump.storages.size();
  try {
    collect(pickle, program, storages, prefix, dump, /*once=*/false);
  } catch (const Walk::TooManyPaths&) {
    dump.storages.resize(storages_before);
    dump.has_more_paths = true;
    collect(pickle, program, storages, prefix, dump, /*once=*/true);
  }
}

std::vector<const PickleNode*> parts_of_state(const PickleNode& state) {
  const bool has_slots = state.kind == Kind::sequence && state.items.size() == 2 &&
                         state.items[1]->keyed &&
                         (state.items[0]->keyed || state.items[0]->kind == Kind::none);
  return has_slots ? state.items : std::vector{&state};
}

}  // namespace strideguard::detail
