#pragma once

// In a source file that includes pybind11 first, this makes a Refusal reach Python as sg.Refusal.

#if defined(PYBIND11_VERSION_MAJOR) && !defined(__CUDA_ARCH__)

#include <exception>
#include <utility>

#include <strideguard/detail/interpreter.hpp>

namespace strideguard::detail {

inline bool register_refusal_translator() {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return false;
  pybind11::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Refusal& refusal) {
      if (!raise_in_python(refusal)) throw;
    }
  });
  return true;
}

/// It is hidden, so that each extension has its own.
[[gnu::visibility("hidden")]] inline const bool translates_refusals = register_refusal_translator();

}  // namespace strideguard::detail

#endif
