#pragma once

#include <array>
#include <memory_resource>
#include <string>

#include "../binding.hpp"

namespace strideguard::python {

/// A *plain launch* is the last step of a direct one. It hands a loaded kernel to CUDA's driver, as
/// the kernel's own launcher would, but without that launcher's calls into Python.
///
/// It serves the usual kernel, which needs no scratch memory and no attribute of the launch, and
/// the usual values. Any value that the launcher might convert or reject is left to the launcher.
class PlainLaunch {
 public:
  /// `parameters` is what TritonRuntime::parameters_of gives for the kernel.
  PlainLaunch(nb::handle compiled, nb::handle parameters);

  /// Launches the kernel, with a value for each parameter of its Python function. False if the
  /// launch is left to `launcher`, and nothing has been done.
  bool start(nb::handle compiled, nb::handle launcher, const std::array<nb::object, 3>& grid,
             nb::handle stream, const std::pmr::vector<nb::object>& values) const;

 private:
  bool stands_in_for(nb::handle compiled, nb::handle launcher) const;

  nb::object launcher_;
  nb::object native_launch_;  ///< The function of C that the launcher ends in.
  nb::object metadata_;
  /// A letter for the type of each parameter, with brackets for tuples, as in Python's `struct`:
  /// P for a pointer, ? i I q Q for integers, f d for floats, and x for a constant.
  std::string types_;
  unsigned threads_;
  unsigned shared_bytes_;
};

}  // namespace strideguard::python
