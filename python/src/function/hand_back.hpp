#pragma once

#include "quick_plan.hpp"

// What follows a call with quick copies: the write-back, and the result with the caller's tensors
// in place of their copies. Anything unusual is left to _functions/staging.py.

namespace strideguard::python {

/// A tensor of PyTorch's and its copy.
struct QuickCopy {
  const QuickPlan::Copy& planned;
  nb::object original;
  nb::object tensor{};
  nb::object history = nb::none();  ///< Its grad_fn before the call.
  nb::object baseline = nb::none();
  detail::RoundTrip::Memory memory{};
  /// The original's version before the call, if a change in it would show that the function has
  /// written the original by another way than an argument.
  std::optional<std::int64_t> version{};
};

/// A call that has been made with copies.
struct CopiedCall {
  nb::handle source;
  const nb::tuple& args;
  std::span<QuickCopy> copies;
  Stream stream;
};

/// Whether the function has at most stored values in each copy, so that hand_back() will do.
bool is_usual_outcome(const CopiedCall& call);

/// Writes the copies back and releases them, but for their baselines. Returns the caller's result.
nb::object hand_back(const CopiedCall& call, nb::object result);

/// The same in Python, whatever the function has done. The result is null if it has raised.
nb::object hand_back_in_python(const CopiedCall& call, nb::handle result);

}  // namespace strideguard::python
