#include <algorithm>
#include <unordered_map>

#include <strideguard/detail/text.hpp>

#include "extension_call.hpp"
#include "observer.hpp"
#include "seen_launch.hpp"

// A function of an extension, wrapped so that its launches know their call. The wrapper also turns
// a launch that was stopped into Python's error, and hands a call that may need copies to
// _sources/extensions/repair.py.

namespace strideguard::python {
namespace {

nb::object of_extensions(const char* module, const char* name) {
  return nb::module_::import_(detail::concat("strideguard._sources.extensions.", module).c_str())
      .attr(name);
}

class ExtensionFunction {
 public:
  /// `public_form` is what a program calls: the function of pybind11's, or the operator's name.
  ExtensionFunction(nb::object function, std::vector<std::string> names, nb::object public_form)
      : function_(std::move(function)),
        names_(std::move(names)),
        public_form_(std::move(public_form)) {}

  /// `kwargs` may be null.
  nb::object call(nb::handle args, nb::handle kwargs) {
    if (!can_observe()) return call_under_policy(args, kwargs);
    if (is_in_trial) return attempt(args, kwargs, false);
    return observe_call(nb::cast(this, nb::rv_policy::reference), args,
                        kwargs.is_valid() ? nb::borrow(kwargs) : nb::dict());
  }

  nb::object call_under_policy(nb::handle args, nb::handle kwargs) {
    if (!watch_has_policy() || !may_need_copies(args, kwargs)) return attempt(args, kwargs, false);
    return of_extensions("repair", "call")(nb::cast(this, nb::rv_policy::reference), args,
                                           kwargs.is_valid() ? nb::borrow(kwargs) : nb::dict());
  }

  /// If `may_repeat`, a launch that copies would mend raises `Stopped`, and no refusal.
  nb::object attempt(nb::handle args, nb::handle kwargs, bool may_repeat) const {
    ExtensionCall call(may_repeat);
    for_each_tensor(args, kwargs, [&](const void* tensor, std::string_view name) {
      call.add_argument(tensor, name);
    });
    nb::object result = nb::steal(PyObject_Call(function_.ptr(), args.ptr(), kwargs.ptr()));
    if (call.stop) raise_stop(*call.stop);
    if (result.is_valid()) return result;
    if (!call.own_refusal.raise) throw nb::python_error();
    nb::python_error error;
    if (std::string_view(nb::str(error.value()).c_str()).starts_with(call.own_refusal.message)) {
      call.own_refusal.raise();
    } else {
      error.restore();
    }
    throw nb::python_error();
  }

  const std::vector<std::string>& names() const { return names_; }
  const nb::object& public_form() const { return public_form_; }

 private:
  template <class Visit>
  static void visit_value(nb::handle value, std::string_view name, int depth, Visit& visit) {
    constexpr int max_depth = 3;
    if (const void* tensor = at_tensor_of(value)) return visit(tensor, name);
    if (depth == max_depth) return;
    if (PyDict_Check(value.ptr())) {
      for (const auto [key, member] : nb::borrow<nb::dict>(value))
        visit_value(member, name, depth + 1, visit);
    }
    if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) return;
    for (const nb::handle member : value) visit_value(member, name, depth + 1, visit);
  }

  template <class Visit>
  void for_each_tensor(nb::handle args, nb::handle kwargs, Visit visit) const {
    std::size_t position = 0;
    for (const nb::handle value : nb::borrow<nb::tuple>(args)) {
      visit_value(value, position < names_.size() ? names_[position] : std::string_view(), 0,
                  visit);
      ++position;
    }
    if (!kwargs.is_valid()) return;
    for (const auto [name, value] : nb::borrow<nb::dict>(kwargs))
      visit_value(value, nb::cast<std::string_view>(name), 0, visit);
  }

  bool may_need_copies(nb::handle args, nb::handle kwargs) const {
    bool is_found = false;
    for_each_tensor(args, kwargs, [&](const void* tensor, std::string_view) {
      std::optional<View> view;
      if (!is_found) read_view(tensor, view);
      is_found |= view && needs_copy(*view);
    });
    return is_found;
  }

  [[noreturn]] static void raise_stop(const Stop& stop) {
    PyErr_Clear();
    const nb::object error =
        of_extensions("errors", "error_for")(nb::cast(stop, nb::rv_policy::copy));
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }

  nb::object function_;
  std::vector<std::string> names_;
  nb::object public_form_;
};

/// By the object that pybind11 gives each function as its `self`. They are never destroyed.
std::unordered_map<PyObject*, ExtensionFunction>& pybind11_functions() {
  static auto& functions = *new std::unordered_map<PyObject*, ExtensionFunction>;
  return functions;
}

PyObject* call_with_tuple(PyObject* self, PyObject* args, PyObject* kwargs) {
  return result_for_python([&] { return pybind11_functions().at(self).call(args, kwargs); });
}

PyObject* call_with_vector(PyObject* self, PyObject* const* values, Py_ssize_t count,
                           PyObject* keywords) {
  const nb::object args = nb::steal(PyTuple_New(count));
  const nb::object kwargs = nb::steal(keywords != nullptr ? PyDict_New() : nullptr);
  if (PyErr_Occurred() != nullptr) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) fill_tuple(args, i, values[i]);
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
    if (PyDict_SetItem(kwargs.ptr(), PyTuple_GetItem(keywords, i), values[count + i]) != 0)
      return nullptr;
  }
  return call_with_tuple(self, args.ptr(), kwargs.ptr());
}

/// How a built-in function's object begins. The limited API hides this, so wrap_in_place() checks
/// it against what that API does tell.
struct BuiltinFunction {
  PyObject head;
  PyMethodDef* method;
  PyObject* self;
};

/// Changes the code that a function of pybind11's runs. The object stays as it is, so that pickle
/// and torch.compile treat it as before.
void wrap_in_place(nb::handle function, const std::vector<std::string>& names) {
  const auto* object = reinterpret_cast<const BuiltinFunction*>(function.ptr());
  PyObject* const self = PyCFunction_GetSelf(function.ptr());
  if (object->self != self || object->method->ml_meth != PyCFunction_GetFunction(function.ptr()))
    return;
  PyMethodDef& method = *object->method;
  const bool takes_vector = method.ml_flags == (METH_FASTCALL | METH_KEYWORDS);
  if ((!takes_vector && method.ml_flags != (METH_VARARGS | METH_KEYWORDS)) ||
      pybind11_functions().contains(self))
    return;
  const nb::object module = function.attr("__module__");
  nb::object original = result_of(PyCFunction_NewEx(new PyMethodDef(method), self, module.ptr()));
  pybind11_functions().try_emplace(self, std::move(original), names, nb::borrow(function));
  method.ml_meth =
      reinterpret_cast<PyCFunction>(takes_vector ? reinterpret_cast<void*>(call_with_vector)
                                                 : reinterpret_cast<void*>(call_with_tuple));
}

}  // namespace

void bind_extension_function(nb::module_& module) {
  nb::class_<Stop>(module, "Stop")
      .def_prop_ro("message", [](const Stop& self) { return std::string(self.refusal.what()); })
      .def_prop_ro("findings", [](const Stop& self) { return to_python(self.refusal.findings()); })
      .def_ro("kernel", &Stop::kernel)
      .def_prop_ro("file", [](const Stop& self) { return nb::bytes(self.line.file.c_str()); })
      .def_prop_ro("line", [](const Stop& self) { return self.line.line; })
      .def_prop_ro("row", [](const Stop& self) { return *self.row; })
      .def_prop_ro("wants_copies", [](const Stop& self) { return self.settle != nullptr; })
      .def("settle", [](const Stop& self, bool is_repaired) { self.settle(is_repaired); });
  nb::class_<ExtensionFunction>(module, "ExtensionFunction")
      .def_prop_ro("names", &ExtensionFunction::names)
      .def(nb::init<nb::object, std::vector<std::string>, nb::object>())
      .def_prop_ro("public_form", &ExtensionFunction::public_form)
      .def("call_under_policy", &ExtensionFunction::call_under_policy)
      .def("__call__", [](ExtensionFunction& self, const nb::args& args,
                          const nb::kwargs& kwargs) { return self.call(args, kwargs); })
      .def("attempt",
           [](const ExtensionFunction& self, const nb::tuple& args, const nb::dict& kwargs,
              bool may_repeat) { return self.attempt(args, kwargs, may_repeat); })
      .def_prop_ro("identity", [](const ExtensionFunction& self) {
        return reinterpret_cast<std::uintptr_t>(&self);
      });
  module.def("wrap_in_place", wrap_in_place);
}

}  // namespace strideguard::python
