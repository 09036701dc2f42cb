#pragma once

#include <span>
#include <vector>

#include <strideguard/argument.hpp>
#include <strideguard/contract.hpp>
#include <strideguard/finding.hpp>

namespace strideguard {

/// Every way in which the arguments break the contract of a kernel that runs on `device`, in the
/// order of the parameters. It reads metadata only, and allocates only if there is a finding.
/// Throws InvalidArgument unless there is one argument for each parameter.
std::vector<Finding> validate(const Contract& contract, std::span<const Argument> arguments,
                              Device device);

namespace detail {

/// Parameters beside their arguments. Parameters that use names must come from a Contract.
struct Call {
  std::span<const Parameter> parameters;
  std::span<const Argument> arguments;

  std::size_t size() const { return parameters.size(); }
  /// The tensor at a position; null if it is absent or the parameter is no tensor.
  const View* tensor(std::size_t position) const {
    const Parameter& parameter = parameters[position];
    const View* view = parameter.is_tensor() ? arguments[position].view : nullptr;
    return view != nullptr && parameter.optional && view->data() == nullptr ? nullptr : view;
  }
  /// Whether two positions hold the same view, and the kernel writes it through either.
  bool in_place(std::size_t a, std::size_t b) const;
  /// The parameter's name, the view's, both, or failing those the position.
  std::string name(std::size_t position) const;
  /// `finding`, filled in with the argument that it is about.
  Finding about(std::size_t position, Finding finding) const;
};

std::vector<Finding> validate(const Call& call, Device device);

}  // namespace detail
}  // namespace strideguard
