#include "pickle/pickle.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Node = PickleNode;
using Kind = PickleNode::Kind;

[[noreturn]] void too_many() { fail("the pickle has more than ", limits::objects, " objects"); }

/// The nodes that an instruction makes, at most.
std::size_t count_nodes(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case global:
      return 3;
    case obj:
      return 2;
    case mark:
    case append:
    case appends:
    case setitem:
    case setitems:
    case build:
    case binget:
    case long_binget:
    case binput:
    case long_binput:
    case memoize:
      return 0;
    default:
      return 1;
  }
}

/// Whether an instruction puts what is on top of the stack into something.
bool wraps(Opcode opcode) {
  using enum Opcode;
  constexpr auto wrappers = std::to_array({append, appends, setitem, setitems, tuple, tuple1,
                                           tuple2, tuple3, list, dict, reduce, build});
  return std::ranges::count(wrappers, opcode) > 0;
}

/// A pickle's length. Nothing is built, so that one past the limits costs no memory.
std::size_t measure(std::string_view program) {
  Instructions instructions(program);
  std::size_t nodes = 0;
  std::size_t wraps_in_a_row = 0;
  for (std::size_t count = 0; count < limits::pickle_opcodes; ++count) {
    const Opcode opcode = instructions.next().opcode;
    if (opcode == Opcode::stop) return instructions.position();
    nodes += count_nodes(opcode);
    if (nodes > limits::objects) too_many();
    if (opcode == Opcode::binput || opcode == Opcode::long_binput || opcode == Opcode::memoize)
      continue;
    wraps_in_a_row = wraps(opcode) ? wraps_in_a_row + 1 : 0;
    if (wraps_in_a_row > limits::any_nesting) {
      fail("its objects are nested more than ", limits::any_nesting, " deep");
    }
  }
  fail("the pickle has more than ", limits::pickle_opcodes, " opcodes");
}

class Machine {
 public:
  Machine(std::string_view program, std::deque<Node>& nodes)
      : instructions_(program), nodes_(nodes) {}

  const Node* run() {
    while ((now_ = instructions_.next()).opcode != Opcode::stop) execute(now_.opcode);
    return pop();
  }

 private:
  void execute(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      // Scalars.
      case none:
        return push({});
      case newtrue:
      case newfalse:
        return push({.kind = Kind::boolean, .integer = opcode == newtrue ? 1 : 0});
      case binint1:
      case binint2:
        return push({.kind = Kind::integer, .integer = static_cast<std::int64_t>(number())});
      case binint:
      case long1:
      case long4:
        return push_integer(now_.argument);
      case int_line:
      case long_line:
        return push_decimal(now_.argument);
      case binfloat:
        return push({.kind = Kind::real,
                     .integer = static_cast<std::int64_t>(__builtin_bswap64(number()))});
      case short_binunicode:
      case binunicode:
      case binunicode8:
      case short_binstring:  // Python 2's text, and its bytes too.
      case binstring:
        return push({.kind = Kind::text, .text = now_.argument});
      case short_binbytes:
      case binbytes:
      case binbytes8:
      case bytearray8:
        return push({.kind = Kind::bytes, .text = now_.argument});

      // Containers.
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
        push({.kind = Kind::dict, .keyed = true});
        return add(items, true);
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

      // Imports and calls, which are only written down.
      case global:
        push({.kind = Kind::text, .text = now_.argument});
        push({.kind = Kind::text, .text = now_.name});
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
        return;
      }
      case binpersid:
        return push({.kind = Kind::persistent, .arguments = this->pop()});
      default:
        return keep_books(opcode);
    }
  }

  void keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        if (number() > 5) fail("pickle protocol ", number(), " is unknown");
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
      case Opcode::long_binput:
        remember(number());
        break;
      case Opcode::memoize:
        remember(memo_.size());
        break;
      case Opcode::binget:
      case Opcode::long_binget:
        if (number() >= memo_.size() || memo_[number()] == nullptr) damaged();
        stack_.push_back(memo_[number()]);
        break;
      default:
        break;  // Frames, and the mark of a read-only buffer.
    }
    if (std::max(stack_.size(), marks_.size()) > limits::objects) too_many();
  }

  std::uint64_t number() const { return little_endian(now_.argument, now_.argument.size()); }

  void push(Node node) {
    count_items(node.items.size());
    node.made_by = now_.opcode;
    node.number = static_cast<std::uint32_t>(nodes_.size());
    stack_.push_back(&nodes_.emplace_back(std::move(node)));
  }
  /// From little-endian two's complement.
  void push_integer(std::string_view bytes) {
    if (bytes.size() > 8) return push({.kind = Kind::big_integer, .text = bytes});
    const std::size_t unused_bits = (64 - 8 * bytes.size()) % 64;
    const auto value = static_cast<std::int64_t>(little_endian(bytes, bytes.size()) << unused_bits);
    push({.kind = Kind::integer, .integer = value >> unused_bits});
  }
  /// Protocol 1 writes False and True as 00 and 01.
  void push_decimal(std::string_view digits) {
    Node node{.kind = digits == "00" || digits == "01" ? Kind::boolean : Kind::integer};
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), node.integer);
    push(parsed.ec == std::errc() ? node : Node{.kind = Kind::big_integer});
  }

  void add(const std::vector<const Node*>& items, bool keyed) {
    Node& target = *top();
    const bool takes_them = target.kind == Kind::call
                                ? target.items.empty() || target.keyed == keyed
                                : target.kind == (keyed ? Kind::dict : Kind::sequence);
    if (!takes_them || (keyed && items.size() % 2 != 0)) damaged();
    target.keyed = keyed;
    target.items.insert(target.items.end(), items.begin(), items.end());
    count_items(items.size());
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

  void remember(std::uint64_t key) {
    if (key > limits::objects) too_many();
    if (key >= memo_.size()) memo_.resize(key + 1);
    memo_[key] = top();
  }

  /// One object can be added to containers many times.
  void count_items(std::size_t count) {
    items_ += count;
    if (items_ > 2 * limits::objects) too_many();
  }

  [[noreturn]] void damaged() const {
    fail("the pickle is damaged at byte ", instructions_.position());
  }

  Instructions instructions_;
  Instruction now_{Opcode::proto};
  std::deque<Node>& nodes_;
  std::vector<Node*> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Node*> memo_;
  std::size_t items_ = 0;
};

[[noreturn]] void expected(std::string_view what) {
  fail("the pickle is damaged: expected ", what);
}

}  // namespace

const PickleNode* PickleNode::find(std::string_view key) const {
  constexpr std::size_t max_items = 32;  // Every tensor of a hostile file could share a vast dict.
  for (std::size_t i = 0; keyed && i < std::min(items.size(), max_items); i += 2) {
    if (items[i]->text == key) return items[i + 1];
  }
  return nullptr;
}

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

double PickleNode::as_real() const {
  return kind == Kind::real ? std::bit_cast<double>(integer) : static_cast<double>(as_integer());
}

std::string_view PickleNode::as_text() const {
  if (kind != Kind::text && kind != Kind::bytes) expected("a string");
  return text;
}

Dims PickleNode::as_dims() const {
  const bool is_torch_size = calls("torch", "Size");
  const PickleNode& tuple = is_torch_size ? arguments->at(0) : *this;
  if (tuple.kind != Kind::sequence) expected("a tuple of sizes");
  if (tuple.items.size() > limits::rank) fail("a tensor has more than ", limits::rank, " axes");
  Dims dims;
  for (const PickleNode* item : tuple.items) dims.push_back(item->as_integer());
  return dims;
}

PickledBytes PickleNode::as_bytes() const {
  const bool is_text = calls("_codecs", "encode");
  if (kind == Kind::call && !is_text && arguments->items.empty()) return {};  // bytes()
  return {is_text ? arguments->at(0).as_text() : as_text(), is_text};
}

Bytes PickledBytes::decode(const std::shared_ptr<const void>& owner) const {
  if (!is_text) return {stored, owner};
  const std::string_view utf8 = stored;
  std::string latin1;
  latin1.reserve(utf8.size());
  for (std::size_t i = 0; i < utf8.size(); ++i) {
    const bool two_bytes = (utf8[i] & 0x80) != 0 && i + 1 < utf8.size();
    latin1 += two_bytes ? static_cast<char>((utf8[i] & 3) << 6 | (utf8[i + 1] & 0x3F)) : utf8[i];
    if (two_bytes) ++i;
  }
  return own(std::move(latin1));
}

Pickle::Pickle(std::string_view program)
    : bytes_(measure(program)), root_(Machine(program, nodes_).run()) {}

}  // namespace strideguard::detail
