#pragma once

#include "quick_plan.hpp"

// The usual copies of a guarded function, made natively: on small tensors, the Python around a copy
// would cost more than its launch. _functions/staging.py has the general way.

namespace strideguard::python {

/// A small baseline that a call is done with. The next call on that stream may use it again.
struct SpareBaseline {
  nb::object tensor{};
  void* data = nullptr;
  std::shared_ptr<const QuickPlan> plan{};  ///< It has the baseline's layout.
  Stream stream = nullptr;
};
/// One for each of a call's first copies.
using SpareBaselines = std::array<SpareBaseline, 4>;

/// A call of a guarded function.
struct FunctionCall {
  const Signature& signature;
  nb::handle source;
  nb::handle function;
  const nb::tuple& args;
  const nb::dict& kwargs;
};

/// Calls the function with copies and writes them back. It gives nothing, and has done nothing, if
/// a tensor has a `.grad`, if PyTorch is recording, or if the tensors are not on the current GPU.
std::optional<nb::object> call_with_quick_copies(const FunctionCall& call,
                                                 const std::shared_ptr<const QuickPlan>& plan,
                                                 SpareBaselines& spares);

}  // namespace strideguard::python
