#pragma once

#include <optional>

#include <strideguard/policy.hpp>

#include "watch/journal.hpp"

// What code outside this module may ask of Python. It may run on any thread, with or without
// Python's lock. A thread that Python does not know gets no answer, since one that Python does know
// may be waiting for it with the lock held.

namespace strideguard::python {

/// The policy of the innermost block, or else the program's.
std::optional<Policy> python_policy();

/// The user's line that the running call comes from.
PythonLine python_line();

/// Whether a guard is launching a kernel on this thread.
bool is_running_a_source();

}  // namespace strideguard::python
