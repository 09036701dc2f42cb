#pragma once

#include <memory_resource>

#include <strideguard/detail/inferred.hpp>
#include <strideguard/detail/key.hpp>

// A call as the judge needs it. C++ describes only tensors and numbers, and a kernel also gets
// structs, enums and bare pointers. What it reads from those are the *raw* arguments. They are
// taken from the bytes that the kernel is about to get, and come after the call's own arguments.
//
// A raw pointer is a tensor if it is the `data()` of a view that the launch holds. For example,
// `conv(holding(params, x, out))` has one argument of its own. If the kernel reads two pointers and
// a stride from it, the call grows to `(params, x, out, stride)`, and a repair can change each in
// place.

namespace strideguard::detail {

/// A tensor that a raw pointer may be of.
struct Held {
  const View* view;
  const Parameter* declared = nullptr;  ///< If it is an argument of a function that packs.
};

/// A contract for a judged call, with the code that judges it.
struct JudgedContract {
  JudgedContract(std::vector<Parameter> its_parameters, InferredCode its_code)
      : parameters(std::move(its_parameters)), fast_check(parameters), code(std::move(its_code)) {}

  std::vector<Parameter> parameters;
  FastCheck fast_check;
  InferredCode code;
};

/// The parameters, where a tensor that is not declared may have any layout.
std::vector<Parameter> with_any_layout(std::span<const Parameter> parameters);

/// The kernel's parameters and fields that the call does not describe, by their places in the
/// summary. `given` is the number of parameters that have values, which leaves out those that
/// Triton adds.
std::vector<std::size_t> raw_formals(const ir::Summary& summary, const Call& call,
                                     std::size_t given);

class RawCall {
 public:
  /// It refers to all that it is given.
  RawCall(const ir::Summary& summary, std::span<const std::size_t> raw, const Call& own,
          Values values, std::span<const Held> held);

  /// Adds all that contract() depends on, besides the summary and the call's own contract.
  void add_to(Key& key) const;
  std::shared_ptr<const JudgedContract> contract() const;

  std::span<const Argument> arguments() const { return arguments_; }
  Values values() { return {addresses_.data(), values_.by_parameter}; }
  /// The name of a pointer that the kernel uses and that is of no known tensor, if there is one.
  std::optional<std::string> find_unknown_pointer() const;

 private:
  static constexpr std::size_t usual_bytes = 2048;

  Argument pointer_at(const void* address);
  std::string name_of(const ir::Formal& formal) const;

  const ir::Summary& summary_;
  std::span<const std::size_t> raw_;
  const Call& own_;
  Values values_;
  std::span<const Held> held_;
  std::array<std::byte, usual_bytes> bytes_;
  std::pmr::monotonic_buffer_resource memory_{bytes_.data(), bytes_.size()};
  std::pmr::vector<Argument> arguments_{&memory_};
  std::pmr::vector<void*> addresses_{&memory_};
};

}  // namespace strideguard::detail
