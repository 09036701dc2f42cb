#pragma once

#include "arguments.hpp"

namespace strideguard::python {

/// A grid function for Triton that first has the launch judged, by a guard's `judges`.
///
/// Triton calls a grid function once it has chosen the config and compiled it, just before the
/// launch. So this sees each config of an autotuner, and changes nothing in the kernel's objects.
class JudgedGrid {
 public:
  /// While this lives, the judge takes its views from `screened`. With `checks_roles`, that passed
  /// only if no tensor is written, so the judge must check what is.
  JudgedGrid(nb::handle grid, nb::handle judges, const Arguments& screened, bool checks_roles);
  ~JudgedGrid();
  JudgedGrid(const JudgedGrid&) = delete;
  JudgedGrid& operator=(const JudgedGrid&) = delete;

  nb::handle object() const { return object_; }

 private:
  nb::object object_;
};

}  // namespace strideguard::python
