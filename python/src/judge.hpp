#pragma once

#include "binding.hpp"

namespace strideguard::python {

/// A grid function for Triton that first has the launch judged, by a guard's `Judges`.
///
/// Triton calls a grid function once it has chosen the config and compiled it, just before the
/// launch. So this sees each config of an autotuner, and changes nothing in the kernel's objects.
nb::object judged_grid(nb::handle grid, nb::handle judges);

}  // namespace strideguard::python
