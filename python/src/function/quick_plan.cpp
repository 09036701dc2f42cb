#include "quick_plan.hpp"

#include <bit>

#include <strideguard/overlap.hpp>

#include "../torch.hpp"

namespace strideguard::python {
namespace {

/// The first word for each value in a key.
enum class ValueKind : std::uint8_t { boolean, integer, real, tuple, none, plain, tensor };

bool has_own_storage(const CallPlan& plan, std::size_t own) {
  const auto storage_at = [&](std::size_t position) -> const void* {
    const View* view = plan.call().tensor(position);
    return view != nullptr ? view->storage().value_or(Storage{}).begin : nullptr;
  };
  for (std::size_t other = 0; other < plan.call().size(); ++other) {
    if (other != own && storage_at(other) == storage_at(own)) return false;
  }
  return true;
}

bool is_usual_stage(const CallPlan& plan, const detail::Stage& stage) {
  constexpr std::int64_t torch_alignment = 64;
  const std::size_t own = stage.positions.front();
  const View& view = *plan.call().tensor(own);
  if (stage.positions.size() > 1 || stage.align > torch_alignment || view.empty() ||
      view.is_conj() || view.is_neg() || view.dtype() != stage.copy.dtype() ||
      view.shape() != stage.copy.shape() || !is_read_natively(view.dtype()))
    return false;
  for (std::size_t other = 0; other < plan.call().size(); ++other) {
    const View* neighbour = plan.call().tensor(other);
    if (other != own && neighbour != nullptr && overlap(view, *neighbour) != Overlap::no)
      return false;
  }
  return true;
}

}  // namespace

std::shared_ptr<QuickPlan> quick_plan_of(const Signature& signature, const CallPlan& plan,
                                         const nb::tuple& args, const nb::dict& kwargs) {
  if (!plan.is_simple()) return nullptr;
  auto quick = std::make_shared<QuickPlan>();
  quick->copies.reserve(plan.stages().size());
  for (const detail::Stage& stage : plan.stages()) {
    const std::size_t position = stage.positions.front();
    const View& view = *plan.call().tensor(position);
    const int parameter = plan.form().leaves[position].parameter;
    if (at_tensor_of(signature.value_of(parameter, args, kwargs)) == nullptr ||
        !is_usual_stage(plan, stage) || (!quick->copies.empty() && view.device() != quick->device))
      return nullptr;
    quick->device = view.device();
    const Writes writes = writes_of(plan.call().parameters[position]);
    const bool has_baseline = writes == Writes::changes;
    quick->copies.push_back({.parameter = parameter,
                             .name = plan.form().names[position],
                             .writes = writes,
                             .model = stage.copy.on(view.device()),
                             .repeats = has_baseline && self_overlap(view) != Overlap::no,
                             .has_own_storage = has_own_storage(plan, position),
                             .trip = {view.device(), view, stage.copy, has_baseline}});
  }
  for (const auto& [position, value] : plan.integers())
    quick->integers.emplace_back(plan.form().leaves[position].parameter, nb::int_(value));
  return quick;
}

CallDescription::CallDescription(const nb::tuple& args, const nb::dict& kwargs, FreshTest& types)
    : types_(types) {
  is_described_ = add(args);
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; is_described_ && PyDict_Next(kwargs.ptr(), &at, &name, &value) != 0;) {
    key_.add(reinterpret_cast<std::uintptr_t>(name));
    is_described_ = add(value);
  }
  // An integer may be a stride, which only the caller's source shows.
  if (is_described_ && has_integers_) key_.add(find_caller(nb::none()).serial);
}

std::optional<std::string_view> CallDescription::key() {
  return is_described_ ? std::optional(key_.bytes()) : std::nullopt;
}

bool CallDescription::add(nb::handle value) {
  PyObject* const object = value.ptr();
  if (is_plain_torch_tensor(value)) return add_tensor(value);
  if (PyLong_Check(object)) {
    const std::optional<std::int64_t> number = small_integer(value);
    key_.add(PyBool_Check(object) ? ValueKind::boolean : ValueKind::integer, number.value_or(0));
    has_integers_ = true;
    return number.has_value();
  }
  if (PyFloat_CheckExact(object)) {
    key_.add(ValueKind::real, std::bit_cast<std::uint64_t>(PyFloat_AsDouble(object)));
    return true;
  }
  if (PyTuple_CheckExact(object)) {
    const std::size_t size = PyTuple_Size(object);
    key_.add(ValueKind::tuple, size);
    for (std::size_t i = 0; i < size; ++i) {
      if (!add(tuple_item(value, i))) return false;
    }
    return true;
  }
  key_.add(value.is_none() ? ValueKind::none : ValueKind::plain);
  // Another kind of number may be a size or a stride too.
  return value.is_none() || (PyNumber_Check(object) == 0 && types_.is_of_plain_type(value));
}

bool CallDescription::add_tensor(nb::handle value) {
  const std::optional<TorchTensor> tensor = read_tensor(value);
  if (!tensor || tensor->is_conj || tensor->is_neg || tensors_ == max_tensors) return false;
  const DLTensor& described = tensor->described;
  key_.add(ValueKind::tensor, std::bit_cast<std::uint32_t>(described.dtype),
           described.device.device_type, described.device.device_id, described.ndim,
           tensor->address() % fresh_alignment);
  std::int64_t last = tensor->storage_offset;
  for (int axis = 0; axis < described.ndim; ++axis) {
    if (described.shape[axis] == 0) return false;
    key_.add(described.shape[axis], described.strides[axis]);
    last += (described.shape[axis] - 1) * described.strides[axis];
  }
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor->storage().begin);
  const std::uintptr_t end = begin + tensor->storage_bytes;
  for (const auto& [other_begin, other_end] : std::span(storages_).first(tensors_)) {
    if (begin < other_end && other_begin < end) return false;
  }
  storages_[tensors_++] = {begin, end};
  const std::int64_t element_size = described.dtype.bits * described.dtype.lanes / 8;
  return (last + 1) * element_size <= tensor->storage_bytes;
}

}  // namespace strideguard::python
