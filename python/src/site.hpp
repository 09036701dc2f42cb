#pragma once

#include <memory_resource>

#include "signature.hpp"

namespace strideguard::python {

/// What stays the same when a call is made again with copies.
struct Site {
  Signature& signature;
  nb::handle source;
  nb::handle kernel;
  nb::handle run;
  nb::handle grid;
  nb::handle block;
  const Caller& caller;

  /// `before` is the forecast for the same call without its copies, if there was one.
  nb::dict forecast(const nb::tuple& args, const nb::dict& kwargs, nb::handle before) const {
    if (!signature.forecasts) return kwargs;
    return nb::cast<nb::dict>(source.attr("forecast")(kernel, args, kwargs, grid, before));
  }

  /// Starts the kernel, as run(*args, grid=blocks, warmup=False, **kwargs) does.
  nb::object start(const nb::tuple& args, const nb::dict& kwargs, nb::handle blocks,
                   std::pmr::memory_resource* memory) const;
  /// The same by a call of `run` itself, for arguments that cannot be read natively.
  nb::object start_through_run(const nb::tuple& args, const nb::dict& kwargs) const;
};

/// Launches a Triton kernel whose autotuners and heuristics have had their say. If the running site
/// is that of the guard above them, the launch is judged here. It is defined in guarded_call.cpp.
nb::object launch_below(nb::handle kernel, const nb::tuple& args, const nb::dict& kwargs,
                        nb::handle grid);

/// run(*args, grid=grid, warmup=False, **kwargs), without the dicts that Python would make.
nb::object call_run(nb::handle run, const nb::tuple& args, const nb::dict& kwargs, nb::handle grid,
                    std::pmr::memory_resource* memory = std::pmr::get_default_resource());

/// The site whose kernel this thread is starting, or null.
const Site* running_site();

}  // namespace strideguard::python
