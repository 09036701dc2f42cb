#pragma once

#include <optional>

#include "../binding.hpp"

namespace strideguard::python {

/// The parts of Triton that a direct launch looks at, from _sources/triton/direct.py. They are
/// never released, since that would outlive the interpreter.
struct TritonRuntime {
  // The functions that native code stands in for. Each is None unless its source was tested.
  nb::handle kernel_run;      ///< JITFunction.run
  nb::handle autotuner_run;   ///< Autotuner.run
  nb::handle heuristics_run;  ///< Heuristics.run
  nb::handle launcher_call;   ///< CudaLauncher.__call__

  nb::handle run_below;       ///< What a guard puts in place of run() below a kernel's layers.
  nb::handle compiled_type;   ///< CompiledKernel
  nb::handle chain_type;      ///< HookChain
  nb::handle driver;          ///< What has the active driver.
  nb::handle runtime_knobs;   ///< What has the hooks.
  nb::handle knobs;           ///< A tuple of (owner, name), for each knob that `run` compiles with.
  nb::handle constant_types;  ///< A tuple of the types whose objects never change, such as dtypes.
  nb::handle shortcuts;       ///< A dict from a function to a quicker one that does the same.
  /// key_of(device_cache, compiled) gives the key under which Triton keeps it, or None.
  nb::handle key_of;
  /// parameters_of(compiled) gives what a PlainLaunch is made from, or None.
  nb::handle parameters_of;
};

/// Nothing unless this Triton is one that direct launches are tested with. Python's lock guards it.
inline constinit std::optional<TritonRuntime> triton_runtime;

inline nb::handle method_type() {
  static const nb::handle type = builtin_type("MethodType");
  return type;
}

/// A borrowed callable. If it is a bound method, its function is looked up once.
class Callable {
 public:
  explicit Callable(nb::handle callable) : callable_(callable) {
    static const Identifier function_name("__func__");
    if (callable.type().is(method_type())) function_ = function_name.of(callable).ptr();
  }

  nb::handle get() const { return callable_; }
  bool is_method_with(nb::handle function) const { return function.is(function_); }
  /// The object that it is bound to, if it is a method with that function. Otherwise null.
  nb::handle owner_if(nb::handle function) const {
    static const Identifier owner_name("__self__");
    return is_method_with(function) ? owner_name.of(callable_).ptr() : nullptr;
  }

 private:
  nb::handle callable_;
  nb::handle function_;
};

/// The value of a key in a dict, or null. Unlike a subscript, it adds nothing to a defaultdict.
inline nb::handle entry_of(nb::handle dict, nb::handle key) {
  return PyDict_Check(dict.ptr()) ? PyDict_GetItem(dict.ptr(), key.ptr()) : nullptr;
}

/// What `read` gives, or `otherwise` if it raises. Triton then meets the same error by itself.
template <class Result, class Read>
Result unless_it_raises(Result otherwise, const Read& read) {
  try {
    return read();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  } catch (const nb::cast_error&) {
    return otherwise;
  }
  return otherwise;
}

}  // namespace strideguard::python
