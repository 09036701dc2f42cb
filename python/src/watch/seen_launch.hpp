#pragma once

#include <string>
#include <utility>
#include <vector>

#include <strideguard/launch_config.hpp>

#include "../limited_api.hpp"

namespace strideguard::python {

/// A launch that a hook has caught on its way to CUDA.
struct SeenLaunch {
  const void* kernel;
  Extents grid;
  Extents block;
  void* const* parameters;        ///< Null if they are packed in a buffer, or if there are none.
  const void* from;               ///< An address in the library that launches.
  const void* runtime = nullptr;  ///< An address in CUDA's runtime, unless it goes to the driver.
};

/// Judges and records a launch, and says whether it is to be made.
///
/// A launch that the policy stops is ended by a Refusal, if the code between is that of a PyTorch
/// extension, which expects exceptions. Otherwise it is left out, with those that follow it in the
/// same call, and the call raises the refusal when it returns.
bool admit(const SeenLaunch& launch);
/// Follows each launch that was admitted, and passes on CUDA's result.
int note_launched(int result);

/// Each has a glob for a kernel's name, and one for an argument's.
using Waivers = std::vector<std::pair<std::string, std::string>>;

/// With no policy, launches are only reported.
void set_watch_settings(bool with_policy, Waivers waivers);
bool watch_has_policy();

/// Marks a library as one that calls PyTorch, so that it may be thrown through.
void note_torch_library(const std::string& path);

/// The libraries from which a launch has been seen.
std::vector<std::string> launching_libraries();

/// While this is set, the driver's launches on this thread are those of a kernel that a source in
/// Python is accounting for.
inline thread_local bool is_accounted_for = false;

/// PyObject_Vectorcall(), with that set.
inline PyObject* call_accounted_for(nb::handle function, PyObject* const* values, Py_ssize_t count,
                                    PyObject* keywords) {
  const bool before = std::exchange(is_accounted_for, true);
  PyObject* const result = PyObject_Vectorcall(function.ptr(), values, count, keywords);
  is_accounted_for = before;
  return result;
}

}  // namespace strideguard::python
