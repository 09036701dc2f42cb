#include "pickle.hpp"

#include <charconv>
#include <unordered_map>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Node = PickleNode;
using Kind = PickleNode::Kind;

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  int_line = 'I',
  long_line = 'L',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  long1 = 0x8A,
  long4 = 0x8B,
  binfloat = 'G',
  none = 'N',
  newtrue = 0x88,
  newfalse = 0x89,
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes = 'B',
  short_binbytes = 'C',
  binbytes8 = 0x8E,
  bytearray8 = 0x96,
  readonly_buffer = 0x98,
  empty_tuple = ')',
  tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  empty_list = ']',
  list = 'l',
  append = 'a',
  appends = 'e',
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  empty_dict = '}',
  dict = 'd',
  setitem = 's',
  setitems = 'u',
  global = 'c',
  stack_global = 0x93,
  reduce = 'R',
  newobj = 0x81,
  newobj_ex = 0x92,
  obj = 'o',
  build = 'b',
  binpersid = 'Q',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  memoize = 0x94,
  proto = 0x80,
  frame = 0x95,
};

class Machine {
 public:
  Machine(std::string_view program, std::deque<Node>& nodes) : rest_(program), nodes_(nodes) {}

  const Node* run() {
    for (Opcode opcode = next(); opcode != Opcode::stop; opcode = next()) {
      if (!push_scalar(opcode) && !shape_container(opcode) && !record_object(opcode) &&
          !keep_books(opcode)) {
        fail("the pickle has opcode ", static_cast<int>(opcode),
             ", which torch.save does not write");
      }
      if (std::max({nodes_.size(), stack_.size(), marks_.size(), memo_.size(), added_ / 2}) >
          limits::pickle_objects) {
        fail("the pickle has more than ", limits::pickle_objects, " objects");
      }
    }
    return pop();
  }

 private:
  // Each of these four returns whether the opcode was one of its own.

  bool push_scalar(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case none:
        return push({});
      case newtrue:
      case newfalse:
        return push({.kind = Kind::boolean, .integer = opcode == newtrue ? 1 : 0});
      case binint:
        return push_integer(take(4));
      case binint1:
        return push({.kind = Kind::integer, .integer = static_cast<std::int64_t>(number(1))});
      case binint2:
        return push({.kind = Kind::integer, .integer = static_cast<std::int64_t>(number(2))});
      case long1:
        return push_integer(take(number(1)));
      case long4:
        return push_integer(take(number(4)));
      case int_line:
      case long_line:
        return push_decimal(line());
      case binfloat:
        return push({.kind = Kind::real,
                     .integer = static_cast<std::int64_t>(__builtin_bswap64(number(8)))});
      case short_binunicode:
        return push_string(Kind::text, 1);
      case binunicode:
        return push_string(Kind::text, 4);
      case binunicode8:
        return push_string(Kind::text, 8);
      case short_binstring:
      case short_binbytes:
        return push_string(Kind::bytes, 1);
      case binstring:
      case binbytes:
        return push_string(Kind::bytes, 4);
      case binbytes8:
      case bytearray8:
        return push_string(Kind::bytes, 8);
      default:
        return false;
    }
  }

  bool shape_container(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case empty_tuple:
      case empty_list:
      case empty_set:
        return push({.kind = Kind::sequence});
      case empty_dict:
        return push({.kind = Kind::dict, .keyed = true});
      case tuple1:
        return push({.kind = Kind::sequence, .items = pop_last(1)});
      case tuple2:
        return push({.kind = Kind::sequence, .items = pop_last(2)});
      case tuple3:
        return push({.kind = Kind::sequence, .items = pop_last(3)});
      case tuple:
      case list:
      case frozenset:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case dict: {
        const auto items = pop_to_mark();
        return push({.kind = Kind::dict, .keyed = true}) && add(items, true);
      }
      case append:
        return add(pop_last(1), false);
      case appends:
      case additems:
        return add(pop_to_mark(), false);
      case setitem:
        return add(pop_last(2), true);
      case setitems:
        return add(pop_to_mark(), true);
      default:
        return false;
    }
  }

  bool record_object(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case global:
        push({.kind = Kind::text, .text = line()});
        push({.kind = Kind::text, .text = line()});
        [[fallthrough]];
      case stack_global: {
        const auto names = pop_last(2);
        return push({.kind = Kind::global, .text = names[1]->as_text(), .callable = names[0]});
      }
      case reduce:
      case newobj:
      case newobj_ex: {
        const auto parts = pop_last(opcode == newobj_ex ? 3 : 2);
        const Node* keywords = opcode == newobj_ex ? parts[2] : nullptr;
        return push(
            {.kind = Kind::call, .callable = parts[0], .arguments = parts[1], .state = keywords});
      }
      case obj: {
        const auto parts = pop_to_mark();
        if (parts.empty()) damaged();
        push({.kind = Kind::sequence, .items = {parts.begin() + 1, parts.end()}});
        return push({.kind = Kind::call, .callable = parts[0], .arguments = this->pop()});
      }
      case build: {
        const Node* state = this->pop();
        top()->state = state;
        return true;
      }
      case binpersid:
        return push({.kind = Kind::persistent, .arguments = this->pop()});
      default:
        return false;
    }
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        if (const auto version = number(1); version > 5) {
          fail("pickle protocol ", version, " is unknown");
        }
        break;
      case Opcode::frame:
        take(8);
        break;
      case Opcode::readonly_buffer:
        break;
      case Opcode::mark:
        marks_.push_back(stack_.size());
        break;
      case Opcode::pop_mark:
        pop_to_mark();
        break;
      case Opcode::pop:
        pop();
        break;
      case Opcode::dup:
        stack_.push_back(top());
        break;
      case Opcode::binput:
        remember(number(1));
        break;
      case Opcode::long_binput:
        remember(number(4));
        break;
      case Opcode::memoize:
        remember(memo_.size());
        break;
      case Opcode::binget:
        recall(number(1));
        break;
      case Opcode::long_binget:
        recall(number(4));
        break;
      default:
        return false;
    }
    return true;
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("the pickle is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::uint64_t number(std::size_t bytes) { return little_endian(take(bytes), bytes); }
  Opcode next() { return static_cast<Opcode>(number(1)); }
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  bool push(Node node) {
    added_ += node.items.size();
    node.number = static_cast<std::uint32_t>(nodes_.size());
    stack_.push_back(&nodes_.emplace_back(std::move(node)));
    return true;
  }
  bool push_string(Kind kind, std::size_t length_bytes) {
    return push({.kind = kind, .text = take(number(length_bytes))});
  }
  /// From little-endian two's complement.
  bool push_integer(std::string_view bytes) {
    if (bytes.size() > 8) return push({.kind = Kind::big_integer});
    const std::size_t unused_bits = (64 - 8 * bytes.size()) % 64;
    const auto value = static_cast<std::int64_t>(little_endian(bytes, bytes.size()) << unused_bits);
    return push({.kind = Kind::integer, .integer = value >> unused_bits});
  }
  /// Protocol 1 writes False and True as 00 and 01.
  bool push_decimal(std::string_view digits) {
    Node node{.kind = digits == "00" || digits == "01" ? Kind::boolean : Kind::integer};
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), node.integer);
    return push(parsed.ec == std::errc() ? node : Node{.kind = Kind::big_integer});
  }

  bool add(const std::vector<const Node*>& items, bool keyed) {
    Node& target = *top();
    const bool takes_them = target.kind == Kind::call
                                ? target.items.empty() || target.keyed == keyed
                                : target.kind == (keyed ? Kind::dict : Kind::sequence);
    if (!takes_them || (keyed && items.size() % 2 != 0)) damaged();
    target.keyed = keyed;
    target.items.insert(target.items.end(), items.begin(), items.end());
    added_ += items.size();
    return true;
  }

  Node* top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }
  const Node* pop() { return pop_last(1).front(); }
  std::vector<const Node*> pop_last(std::size_t count) {
    if (count > stack_.size()) damaged();
    std::vector<const Node*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<const Node*> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_last(count);
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }
  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged();
    stack_.push_back(found->second);
  }

  [[noreturn]] void damaged() const {
    fail("the pickle is damaged, ", rest_.size(), " bytes from its end");
  }

  std::string_view rest_;
  std::deque<Node>& nodes_;
  std::vector<Node*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Node*> memo_;
  std::size_t added_ = 0;  ///< Items in all containers: one object can be added many times.
};

[[noreturn]] void expected(std::string_view what) {
  fail("the pickle is damaged: expected ", what);
}

}  // namespace

const PickleNode& PickleNode::at(std::size_t index) const {
  if (kind != Kind::sequence || index >= items.size()) {
    expected(concat("a tuple of ", index + 1, " or more items"));
  }
  return *items[index];
}

std::int64_t PickleNode::as_integer() const {
  if (kind != Kind::integer && kind != Kind::boolean) expected("an integer of 64 bits");
  return integer;
}

std::string_view PickleNode::as_text() const {
  if (kind != Kind::text && kind != Kind::bytes) expected("a string");  // Python 2's are bytes.
  return text;
}

Dims PickleNode::as_dims() const {
  const bool is_torch_size = kind == Kind::call && callable->is("torch", "Size");
  const PickleNode& tuple = is_torch_size ? arguments->at(0) : *this;
  if (tuple.kind != Kind::sequence) expected("a tuple of sizes");
  if (tuple.items.size() > limits::rank) fail("a tensor has more than ", limits::rank, " axes");
  Dims dims;
  for (const PickleNode* item : tuple.items) dims.push_back(item->as_integer());
  return dims;
}

Pickle::Pickle(std::string_view program) : root_(Machine(program, nodes_).run()) {}

}  // namespace strideguard::detail
