#include "fresh.hpp"

#include <algorithm>

#include "../torch.hpp"

namespace strideguard::python {
namespace {

bool is_fresh(const TorchTensor& tensor) {
  const DLTensor& described = tensor.described;
  std::int64_t usual = 1;
  for (int axis = described.ndim; axis-- > 0; usual *= described.shape[axis]) {
    if (described.strides[axis] != usual) return false;
  }
  return tensor.address() % fresh_alignment == 0 && !tensor.is_conj && !tensor.is_neg;
}

}  // namespace

bool has_odd_unit_stride(const View& view) {
  return view.is_contiguous() && !view.empty() && std::ranges::count(view.shape(), 1) > 0 &&
         view.strides() != contiguous_strides(view.shape());
}

bool FreshTest::passes(nb::handle value, int depth) {
  constexpr int max_depth = 4;
  PyObject* const object = value.ptr();
  if (is_plain_torch_tensor(value)) {
    const std::optional<TorchTensor> tensor = read_tensor(value);
    return tensor && is_fresh(*tensor);
  }
  if (PyLong_Check(object) || PyFloat_CheckExact(object) || value.is_none()) return true;
  const auto member_passes = [&](nb::handle member) {
    return depth < max_depth && passes(member, depth + 1);
  };
  if (PyTuple_Check(object)) {
    for (const nb::handle member : nb::borrow<nb::tuple>(value)) {
      if (!member_passes(member)) return false;
    }
    return true;
  }
  if (PyList_Check(object)) {
    for (Py_ssize_t i = 0; i < PyList_Size(object); ++i) {
      if (!member_passes(PyList_GetItem(object, i))) return false;
    }
    return true;
  }
  if (!PyDict_Check(object)) return is_of_plain_type(value);
  PyObject* member = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(object, &place, nullptr, &member) != 0;) {
    if (!member_passes(member)) return false;
  }
  return true;
}

bool FreshTest::is_of_plain_type(nb::handle value) {
  constexpr std::size_t max_types = 256;
  const nb::handle type = value.type();
  if (const auto known = types_.find(type.ptr()); known != types_.end())
    return known->second.second;
  const bool is_plain = nb::cast<bool>(holds_no_array_(value));
  if (types_.size() == max_types) types_.clear();
  types_[type.ptr()] = {nb::borrow(type), is_plain};
  return is_plain;
}

}  // namespace strideguard::python
