#pragma once

#include <span>
#include <vector>

#include <strideguard/argument.hpp>
#include <strideguard/contract.hpp>
#include <strideguard/finding.hpp>

namespace strideguard {

/// Every way in which the arguments break the contract of a kernel that runs on `device`, and any
/// notes, in the order of the parameters. It reads metadata only.
/// Throws InvalidArgument unless there is one argument for each parameter, and no list.
std::vector<Finding> validate(const Contract& contract, std::span<const Argument> arguments,
                              Device device);

namespace detail {

/// Parameters beside their arguments. Parameters that use names must come from a Contract.
struct Call {
  std::span<const Parameter> parameters;
  std::span<const Argument> arguments;
  const FastCheck* fast_check;  ///< Of those parameters.

  Call(std::span<const Parameter> declared, std::span<const Argument> given, const FastCheck& quick)
      : parameters(declared), arguments(given), fast_check(&quick) {}
  Call(const Contract& contract, std::span<const Argument> given)
      : Call(contract.parameters(), given, contract.fast_check()) {}

  Call with(std::span<const Argument> others) const { return {parameters, others, *fast_check}; }

  std::size_t size() const { return parameters.size(); }
  /// The tensor at a position; null if it is absent or the parameter is no tensor.
  const View* tensor(std::size_t position) const {
    const Parameter& parameter = parameters[position];
    const View* view = parameter.is_tensor() ? arguments[position].view : nullptr;
    if (view == nullptr || !parameter.optional || view->data() != nullptr) return view;
    return view->storage() && !view->empty() ? view : nullptr;  // Its storage was freed.
  }
  /// Whether two positions hold the same view, the kernel writes it, and the contract allows that.
  bool in_place(std::size_t a, std::size_t b) const;
  /// The layout of the tensor at a position. For `same_order`, it has the tensor to follow.
  Arrangement layout(std::size_t position) const;
  /// The parameter's name, the view's, both, or failing those the position.
  std::string name(std::size_t position) const;
  /// `finding`, filled in with the argument that it is about.
  Finding about(std::size_t position, Finding finding) const;
};

/// The errors alone. It allocates nothing if there are none, unless there are many tensors.
/// Given `values`, it stores each stride and size at `values[position]`, as its parameter's type.
std::vector<Finding> find_errors(const Call& call, Device device, void* const* values = nullptr);

/// True proves that find_errors() would find none, and stores the same `values`. False only means
/// that the rules must run.
bool passes_fast_check(const Call& call, Device device, void* const* values);

/// Adds what is worth knowing and no fault.
void add_notes(const Call& call, std::vector<Finding>& findings);

/// The dtypes that the argument at a position may have, given the others. Empty if there is none.
DtypeSet accepted_dtypes(const Call& call, std::size_t position);

/// The shape that the kernel sees of a tensor: its own, with the axes that `broadcast` matched at
/// their full size.
Dims broadcast_shape(const Call& call, std::size_t position);

/// Whether the parameter at `stride` tells the kernel the stride of this axis of the tensor at
/// `position`. The leading axes of `rows` have one pitch between them.
bool tells_stride(const Call& call, std::size_t stride, std::size_t position, int axis);
/// Whether any parameter does.
bool takes_stride(const Call& call, std::size_t position, int axis);

/// Whether a stride parameter of 0 is enough to broadcast this axis.
bool takes_zero_stride(const Call& call, std::size_t position, int axis);

}  // namespace detail
}  // namespace strideguard
