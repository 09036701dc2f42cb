#include "judged_grid.hpp"

#include <utility>

#include "judge.hpp"

namespace strideguard::python {
namespace {

/// JITFunction.run() has the compiled kernel in a variable, and hands it to nothing in time.
nb::object kernel_of_caller() {
  static PyObject* const name = PyUnicode_InternFromString("kernel");
#if PY_VERSION_HEX >= 0x030C0000
  PyFrameObject* const frame = PyEval_GetFrame();
  nb::object kernel = nb::steal(frame == nullptr ? nullptr : PyFrame_GetVar(frame, name));
#else
  PyObject* const variables = PyEval_GetLocals();
  nb::object kernel = nb::borrow(variables == nullptr ? nullptr : PyDict_GetItem(variables, name));
#endif
  if (kernel.is_valid()) return kernel;
  PyErr_Clear();
  return nb::none();
}

struct GridFunction {
  nb::object grid;
  nb::object judges;
  const Arguments* screened = nullptr;
  bool checks_roles = false;

  nb::object call(nb::handle named) const {
    nb::object sizes = PyCallable_Check(grid.ptr()) != 0 ? grid(named) : grid;
    if (!PyDict_Check(judges.ptr()) || !PyDict_Check(named.ptr())) return sizes;
    const nb::object kernel = kernel_of_caller();
    const nb::object found = nb::borrow(PyDict_GetItem(judges.ptr(), kernel.ptr()));
    static PyTypeObject* const judge_type =
        reinterpret_cast<PyTypeObject*>(nb::type<Judge>().ptr());
    Judge* const judge = found.is_valid() && Py_IS_TYPE(found.ptr(), judge_type)
                             ? nb::inst_ptr<Judge>(found)
                             : nullptr;
    if (checks_roles && (judge == nullptr || !judge->suits_roles(named, *screened)))
      judges.attr("doubt_roles")();
    if (judge == nullptr || !judge->is_settled(named, sizes, screened))
      judges.attr("inspect")(kernel, named, sizes);
    return sizes;
  }
};

/// A GridFunction that no launch is using, which spares the next an allocation.
PyObject* spare = nullptr;

/// As a slot, since finding and binding a __call__ method would cost a tenth of the whole check.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) noexcept try {
  if (PyTuple_GET_SIZE(args) != 1 || kwargs != nullptr)
    return PyErr_Format(PyExc_TypeError, "a grid function takes one argument");
  return nb::inst_ptr<GridFunction>(self)->call(PyTuple_GET_ITEM(args, 0)).release().ptr();
} catch (nb::python_error& error) {
  error.restore();
  return nullptr;
} catch (const std::exception& error) {
  return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

}  // namespace

JudgedGrid::JudgedGrid(nb::handle grid, nb::handle judges, const Arguments& screened,
                       bool checks_roles)
    : object_(spare != nullptr ? nb::steal(std::exchange(spare, nullptr))
                               : nb::cast(GridFunction{})) {
  *nb::inst_ptr<GridFunction>(object_) = {nb::borrow(grid), nb::borrow(judges), &screened,
                                          checks_roles};
}

JudgedGrid::~JudgedGrid() {
  GridFunction& function = *nb::inst_ptr<GridFunction>(object_);
  function.screened = nullptr;
  function.checks_roles = false;
  if (Py_REFCNT(object_.ptr()) > 1) return;  // A hook or a traceback has kept it.
  function = {};
  if (spare == nullptr) spare = object_.release().ptr();
}

void bind_judged_grid(nb::module_& module) {
  static std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}}};
  nb::class_<GridFunction>(module, "JudgedGrid", nb::type_slots(slots.data()))
      .def(nb::init<nb::object, nb::object>(), nb::arg().none(), nb::arg());
}

}  // namespace strideguard::python
