#include "call_key.hpp"

#include <bit>

#include "../torch.hpp"
#include "runtime.hpp"

namespace strideguard::python {
namespace {

bool is_of_constant_type(nb::handle value) {
  for (const nb::handle type : nb::borrow<nb::tuple>(triton_runtime->constant_types)) {
    if (type.is(value.type())) return true;
  }
  return false;
}

}  // namespace

bool CallKey::add_argument(nb::handle value) {
  PyObject* const object = value.ptr();
  if (const std::optional<TorchPointer> pointer = read_pointer(value))
    return add(Tag::tensor, pointer->dtype << 1 | int{pointer->address % 16 == 0});
  if (PyLong_CheckExact(object)) {
    const std::optional<std::int64_t> number = small_integer(value);
    return number && add(Tag::any_integer, class_of_integer(*number));
  }
  if (PyFloat_CheckExact(object)) return add(Tag::any_real, 0);
  if (PyTuple_CheckExact(object)) return add_members(value, &CallKey::add_argument);
  return add_constant(value);
}

bool CallKey::add_constant(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyLong_CheckExact(object)) {
    const std::optional<std::int64_t> number = small_integer(value);
    return number && add(Tag::integer, *number);
  }
  if (PyFloat_CheckExact(object))
    return add(Tag::real, std::bit_cast<std::int64_t>(PyFloat_AsDouble(object)));
  if (PyTuple_CheckExact(object)) return add_members(value, &CallKey::add_constant);
  if (PyUnicode_CheckExact(object)) {
    Py_INCREF(object);
    PyUnicode_InternInPlace(&object);  // Equal strings are then one object.
    return add_object(nb::steal(object));
  }
  return (value.is_none() || PyBool_Check(object) || is_of_constant_type(value)) &&
         add_object(value);
}

bool CallKey::add_object(nb::handle object) {
  if (held_.is_valid()) nb::borrow<nb::list>(held_).append(object);
  return add(Tag::object, reinterpret_cast<std::intptr_t>(object.ptr()));
}

bool CallKey::add_members(nb::handle tuple, bool (CallKey::*add_one)(nb::handle)) {
  add(Tag::tuple, PyTuple_Size(tuple.ptr()));
  for (const nb::handle member : nb::borrow<nb::tuple>(tuple)) {
    if (!(this->*add_one)(member)) return false;
  }
  return true;
}

}  // namespace strideguard::python
