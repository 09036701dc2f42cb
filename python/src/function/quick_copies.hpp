#pragma once

#include "call_plan.hpp"

// The usual copies of a guarded function, made natively: on small tensors, the Python around a copy
// would cost more than its launch. They are of PyTorch's plain tensors, which are whole arguments,
// have no `.grad` and share no memory with the others. _functions/staging.py has the general way.

namespace strideguard::python {

/// A small baseline that a call is done with. The next call on that stream may use it again.
struct SpareBaseline {
  nb::object tensor;
  std::optional<View> view;
  Stream stream = nullptr;
};

/// Calls the function with copies and writes them back. It gives nothing, and has done nothing, if
/// the plan is not of the usual kind.
std::optional<nb::object> call_with_quick_copies(const Signature& signature, nb::handle source,
                                                 const CallPlan& plan, nb::handle function,
                                                 const nb::tuple& args, const nb::dict& kwargs,
                                                 SpareBaseline& spare);

}  // namespace strideguard::python
