#pragma once

#include "runtime.hpp"

// Stands in for the run() of Triton's autotuners and heuristics, which only add keywords to a call
// once an autotuner has chosen its config. Nothing is remembered here: each launch looks its config
// up in the autotuner's own cache, and calls each heuristic.
//
// A call that has to be tuned, or whose config has a hook, is left to the autotuner. So is all that
// lies below a layer of any other kind.

namespace strideguard::python {

/// Whether `run` is that of an autotuner or of heuristics, and is Triton's own.
bool is_run_of_layer(const Callable& run);

/// Does what run(*args, grid=grid, warmup=False, **kwargs) does, for such a `run`.
nb::object run_layers(const Callable& run, const nb::tuple& args, const nb::dict& kwargs,
                      nb::handle grid);

}  // namespace strideguard::python
