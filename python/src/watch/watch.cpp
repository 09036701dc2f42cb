#include <strideguard/detail/interpreter.hpp>

#include "../binding.hpp"
#include "driver.hpp"
#include "hooks.hpp"
#include "imports.hpp"
#include "seen_launch.hpp"

// What _sources/extensions/libraries.py needs in order to watch a library. Paths are bytes.

namespace strideguard::python {
namespace {

nb::list as_bytes(const std::vector<std::string>& paths) {
  nb::list list;
  for (const std::string& path : paths) list.append(nb::bytes(path.c_str()));
  return list;
}

/// What a library imports, by kind.
struct Imports {
  bool launches = false;
  bool lookups = false;
  bool torch = false;
  bool kernel_nodes = false;  ///< It can put kernels into a graph without launching them.
};

Imports hook_library(const nb::bytes& path) {
  Imports imports;
  replace_imports(path.c_str(), [&](std::string_view name, void* function) -> void* {
    imports.lookups |= name == "dlsym";
    imports.torch |= name.starts_with("_ZN3c10") || name.starts_with("aoti_torch_");
    imports.kernel_nodes |= name.find("GraphAddKernelNode") != std::string_view::npos;
    void* const hook = launch_hook(name, function);
    imports.launches |= hook != nullptr;
    return hook != nullptr ? hook : tensor_hook(name, function);
  });
  if (imports.torch) note_torch_library(path.c_str());
  return imports;
}

/// Python's call_accounted_for(function, *args, **kwargs).
[[gnu::hot]] PyObject* call_first(PyObject*, PyObject* const* values, Py_ssize_t count,
                                  PyObject* keywords) {
  if (count == 0) return PyErr_Format(PyExc_TypeError, "call_accounted_for() needs a function");
  return call_accounted_for(values[0], values + 1, count - 1, keywords);
}

}  // namespace

void bind_watch(nb::module_& module) {
  nb::class_<Imports>(module, "Imports")
      .def_ro("launches", &Imports::launches)
      .def_ro("lookups", &Imports::lookups)
      .def_ro("torch", &Imports::torch)
      .def_ro("kernel_nodes", &Imports::kernel_nodes);
  module.def("count_of_loads", detail::count_of_loads);
  module.def("loaded_libraries", [] { return as_bytes(loaded_libraries()); });
  module.def("launching_libraries", [] { return as_bytes(launching_libraries()); });
  module.def("hook_library", hook_library);
  module.def("hook_lookups",
             [](const nb::bytes& path) { replace_imports(path.c_str(), lookup_hook); });
  module.def("set_watch_settings", set_watch_settings);
  module.attr("call_accounted_for") = vector_function<call_first>("call_accounted_for", module);
  module.def("has_cuda_started", has_cuda_started);
  module.def("find_device_fault", find_device_fault);
}

}  // namespace strideguard::python
