#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/validate.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// What stands for a value that is neither a tensor nor a number.
/// A `plain` one cannot be a stride, and an `opaque` one could hold anything. A `traced` one stands
/// for a tensor or a number in a graph.
enum class Other : std::uint8_t { plain, opaque, omitted, traced };

/// Python values as the validator's arguments, with tuples laid flat. A usual call needs no heap.
class Arguments {
 public:
  /// describe(value) gives what stands for a value of a type that is not known here.
  explicit Arguments(nb::handle describe = {});
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// False if some part of it is Other::traced, and so has no memory to check.
  bool add(nb::handle value);
  bool add_other(Other other);
  void add_all(const nb::list& values);

  std::size_t size() const { return arguments_.size(); }
  /// A letter for the kind of each value, with brackets for tuples. One contract serves each form.
  std::string_view form() const { return form_; }

  // Once all are added:

  std::span<const Argument> arguments();
  std::span<const View> views() const { return views_; }
  /// Takes PyTorch's pinned tensors for managed memory, since a GPU can reach both.
  void note_pinned_memory();
  /// Throws InvalidArgument unless the contract has a parameter for each.
  detail::Call call(const Contract& contract);
  /// Where the launcher stores strides, sizes and the pointers of copies.
  void** slots();
  /// The stride or size that it stored at a position, if the caller gave none or another. Under
  /// inference, that may be one which the contract does not declare.
  std::optional<std::int64_t> replaced(const Contract& contract, std::size_t position) const;
  /// The values that are neither plain tensors, numbers nor tuples.
  std::span<const nb::object> others() const { return others_; }
  /// For what lives no longer than this does.
  std::pmr::memory_resource* memory() { return &memory_; }
  /// The first GPU that holds a tensor, or else the host.
  Device likely_device() const;

 private:
  bool push(char letter, Argument argument);
  template <class Tensor>
  bool push_view(const Tensor& tensor);
  bool add_integer(nb::handle value);

  static constexpr std::size_t usual_tensors = 16;
  static constexpr std::size_t usual_values = 64;

  nb::handle describe_;
  std::array<std::byte, 12288> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  std::pmr::vector<View> views_{&memory_};
  /// The tensors in host memory, by their numbers among the views.
  std::pmr::vector<std::pair<std::size_t, nb::handle>> on_host_{&memory_};
  std::pmr::vector<nb::object> others_{&memory_};
  std::pmr::vector<Argument> arguments_{&memory_};
  std::pmr::vector<std::int64_t> values_{&memory_};
  std::pmr::vector<void*> slots_{&memory_};
  std::pmr::string form_{&memory_};
};

}  // namespace strideguard::python
