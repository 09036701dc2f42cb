#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>

// Small helpers over Python's limited API. The package calls no other part of Python's C API, so
// that one wheel serves every version from 3.12 on.

namespace strideguard::python {

namespace nb = nanobind;

/// Takes over what a function of Python's C API has returned, or throws its error.
inline nb::object result_of(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// The name of an attribute or a keyword. It is made once, and never released.
class Identifier {
 public:
  explicit Identifier(const char* text) : name_(PyUnicode_InternFromString(text)) {}

  nb::handle get() const { return name_; }
  nb::object of(nb::handle object) const { return nb::getattr(object, name_); }

 private:
  nb::handle name_;
};

/// An item of a tuple, borrowed. The index must be in range.
inline nb::handle tuple_item(nb::handle tuple, std::size_t index) {
  return PyTuple_GetItem(tuple.ptr(), static_cast<Py_ssize_t>(index));
}

/// Fills a place of a tuple that PyTuple_New has just made.
inline void fill_tuple(nb::handle tuple, std::size_t index, nb::handle item) {
  PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(index), item.inc_ref().ptr());
}

/// Nothing for an integer past 63 bits.
inline std::optional<std::int64_t> small_integer(nb::handle value) {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  return overflow == 0 ? std::optional(number) : std::nullopt;
}

/// What `make` gives, for a function that Python calls directly. If it throws, Python's error is
/// set and the result is null.
template <class Make>
PyObject* result_for_python(const Make& make) try {
  return make().release().ptr();
} catch (nb::python_error& error) {
  error.restore();
  return nullptr;
} catch (const std::exception& error) {
  PyErr_SetString(PyExc_RuntimeError, error.what());
  return nullptr;
}

/// A built-in function that gets `self`, and its arguments as they lie on Python's stack. It is for
/// a launch's path, where the tuple and the dict that nanobind would make cost too much.
template <PyObject* (*Function)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*)>
nb::object vector_function(const char* name, nb::handle self) {
  static PyMethodDef method{name,
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Function)),
                            METH_FASTCALL | METH_KEYWORDS, nullptr};
  return result_of(PyCFunction_NewEx(&method, self.ptr(), nullptr));
}

/// A class of the module `types`, such as "MethodType". It lasts as long as the interpreter.
inline nb::handle builtin_type(const char* name) {
  return nb::getattr(nb::module_::import_("types"), name).release();
}

}  // namespace strideguard::python
