#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include <strideguard/dump.hpp>

#include "pickle/opcodes.hpp"

// A pickle is a program, and this does not run it. Each import and each call is only written down,
// as a node of a graph that others then read.

namespace strideguard::detail {

/// Protocol 2 has no bytes, and writes _codecs.encode(text, "latin1").
struct PickledBytes {
  /// `owner` keeps the pickle alive.
  Bytes decode(const std::shared_ptr<const void>& owner) const;

  std::string_view stored{};
  bool is_text = false;
};

struct PickleNode {
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    big_integer,  ///< `text` is its two's complement, unless it was written in digits.
    real,
    text,
    bytes,
    sequence,  ///< A tuple, list or set.
    dict,
    global,      ///< `text` in the module `callable->text`.
    call,        ///< callable(*arguments), or an instance of that class.
    persistent,  ///< `arguments` is the id of something kept outside the pickle.
  };

  Kind kind = Kind::none;
  bool keyed = false;  ///< `items` holds key, value, key, value.
  Opcode made_by = Opcode::none;
  std::uint32_t number = 0;  ///< Its place in Pickle::nodes().
  std::int64_t integer = 0;  ///< Of a real: its bits.
  std::string_view text{};
  /// A container's contents, or what was added to the result of a call.
  std::vector<const PickleNode*> items{};
  const PickleNode* callable = nullptr;
  const PickleNode* arguments = nullptr;
  const PickleNode* state = nullptr;

  /// Whether this is the global module.name.
  bool is(std::string_view module, std::string_view name) const {
    return kind == Kind::global && text == name && callable->text == module;
  }

  bool calls(std::string_view module, std::string_view name) const {
    return kind == Kind::call && callable->is(module, name);
  }

  /// The value of a key among the first few of a dict, or null.
  const PickleNode* find(std::string_view key) const;

  // Each throws FormatError if the node is something else.
  const PickleNode& at(std::size_t index) const;
  std::int64_t as_integer() const;
  double as_real() const;
  std::string_view as_text() const;
  PickledBytes as_bytes() const;
  Dims as_dims() const;
};

/// The graph of a pickle of protocol 1 to 5, which may have cycles. It refers to `program`,
/// which may go on after it.
class Pickle {
 public:
  /// Throws FormatError.
  explicit Pickle(std::string_view program);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const std::deque<PickleNode>& nodes() const { return nodes_; }
  const PickleNode& root() const { return *root_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::deque<PickleNode> nodes_;
  std::size_t bytes_;
  const PickleNode* root_;
};

}  // namespace strideguard::detail
