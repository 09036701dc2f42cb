#pragma once

#include <cstdint>

#include <strideguard/detail/key.hpp>

#include "binding.hpp"

// Finds the call in the user's source that a launch comes from, since the origins of its arguments
// are read there. Python describes each call site once (_guard/origins/sites.py). After that, a
// launch only walks up the stack and looks each frame's code and instruction up.

namespace strideguard::python {

struct Caller {
  nb::object site = nb::none();  ///< A CallSite, or None if there is no such call.
  nb::object frame = nb::none();
  std::uint64_t serial = 0;  ///< Of the site.
  bool is_direct = true;     ///< No wrapper that may add arguments stands between.
};

/// The innermost call that is not part of the machinery of a launch. The search starts at the frame
/// `innermost`, or at the running one if that is None.
Caller find_caller(nb::handle innermost);

/// Adds to a key the place at which each of the next few callers is. Their code is appended to
/// `codes`, if that is given, so that it can be kept alive for as long as the key is.
void add_callers(detail::Key& key, const Caller& caller, nb::handle codes = {});

/// The CallSite at which the launching function was called, if that call passes a copy which its
/// own function has made. Otherwise None.
nb::object site_above_with_copies(const Caller& caller);

/// A caller that Python has found for itself, as when a graph runs.
Caller caller_at(nb::handle site);

}  // namespace strideguard::python
