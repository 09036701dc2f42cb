#include "arguments.hpp"

#include <strideguard/detail/text.hpp>

#include "torch.hpp"

namespace strideguard::python {

using Kind = Argument::Kind;

Arguments::Arguments(nb::handle describe) : describe_(describe) {
  views_.reserve(usual_tensors);
  arguments_.reserve(usual_values);
}

bool Arguments::push(char letter, Argument argument) {
  form_ += letter;
  arguments_.push_back(argument);
  return true;
}

template <class Tensor>
bool Arguments::push_view(const Tensor& tensor) {
  views_.emplace_back(tensor);
  return push('t', Argument(Kind::tensor));  // Views may yet move, so arguments() links them.
}

bool Arguments::add(nb::handle value) {
  PyObject* const object = value.ptr();
  if (is_plain_torch_tensor(value)) {
    if (const std::optional<TorchTensor> tensor = read_tensor(value)) {
      push_view(*tensor);
      if (views_.back().device() == Device::host()) on_host_.emplace_back(views_.size() - 1, value);
      return true;
    }
  }
  if (PyBool_Check(object)) return push('b', object == Py_True);
  if (PyLong_Check(object)) return add_integer(value);
  if (PyFloat_Check(object)) return push('f', PyFloat_AsDouble(object));
  if (value.is_none()) return push('n', {});
  if (PyUnicode_Check(object)) {
    others_.push_back(nb::borrow(value));
    return add_other(Other::plain);
  }
  if (PyTuple_Check(object)) {
    form_ += '(';
    for (const nb::handle member : nb::borrow<nb::tuple>(value)) {
      if (!add(member)) return false;
    }
    form_ += ')';
    return true;
  }
  if (nb::isinstance<HeldView>(value)) return push_view(nb::cast<const HeldView&>(value).view);
  if (Other other{}; nb::try_cast(value, other, /*convert=*/false)) return add_other(other);
  if (!describe_.is_valid()) throw nb::type_error("an argument is neither a view nor a number");
  others_.push_back(nb::borrow(value));
  form_ += '*';
  return add(describe_(value));
}

void Arguments::add_all(const nb::list& values) {
  for (const nb::handle value : values) add(value);
}

bool Arguments::add_integer(nb::handle value) {
  if (std::int64_t small = 0; nb::try_cast(value, small)) return push('i', small);
  if (std::uint64_t large = 0; nb::try_cast(value, large)) return push('i', large);
  return push('f', nb::cast<double>(nb::float_(value)));
}

bool Arguments::add_other(Other other) {
  if (other == Other::omitted) return push('_', {});
  if (other == Other::plain) return push('p', Argument(Kind::plain));
  return other == Other::opaque && push('o', Argument(Kind::opaque));
}

std::span<const Argument> Arguments::arguments() {
  const View* next = views_.data();
  for (Argument& argument : arguments_) {
    if (argument.kind == Kind::tensor) argument.view = next++;
  }
  return arguments_;
}

void Arguments::note_pinned_memory() {
  for (const auto& [number, tensor] : on_host_) {
    if (!nb::cast<bool>(tensor.attr("is_pinned")())) continue;
    TorchTensor pinned = *read_tensor(tensor);
    pinned.described.device = {kDLCUDAManaged, 0};
    views_[number] = View(pinned);
  }
}

detail::Call Arguments::call(const Contract& contract) {
  if (size() != contract.parameters().size()) {
    throw InvalidArgument(detail::concat(detail::printable(contract.kernel()), " takes ",
                                         contract.parameters().size(), " arguments, not ", size()));
  }
  return {contract, arguments()};
}

void** Arguments::slots() {
  values_.resize(size());
  slots_.resize(size());
  for (std::size_t position = 0; position < size(); ++position) {
    values_[position] = arguments_[position].integer;
    slots_[position] = &values_[position];
  }
  return slots_.data();
}

std::optional<std::int64_t> Arguments::replaced(const Contract& contract,
                                                std::size_t position) const {
  const Parameter& parameter = contract.parameters()[position];
  const Argument& given = arguments_[position];
  const bool is_omitted = given.kind == Kind::absent;
  const std::int64_t stored = values_[position];
  if (is_omitted ? !parameter.is_derived() : stored == given.integer) return std::nullopt;
  // A size that passes is the tensor's own, or else there is no tensor to have one.
  if (parameter.is_tensor() || (!is_omitted && parameter.role == Role::size)) return std::nullopt;
  // Only the low bytes were stored, if the contract gives a narrow type.
  const DtypeInfo& type = info(parameter.value_type.value_or(Dtype::int64));
  const std::int64_t unused = 64 - 8 * type.size;
  const std::uint64_t top = static_cast<std::uint64_t>(stored) << unused;
  return type.kind == DtypeKind::signed_integer ? static_cast<std::int64_t>(top) >> unused
                                                : static_cast<std::int64_t>(top >> unused);
}

Device Arguments::likely_device() const {
  for (const View& view : views_) {
    if (view.device().kind == Device::Kind::cuda) return view.device();
  }
  return Device::host();
}

void bind_arguments(nb::module_& module) {
  nb::enum_<Other>(module, "Other")
      .value("PLAIN", Other::plain)
      .value("OPAQUE", Other::opaque)
      .value("OMITTED", Other::omitted)
      .value("TRACED", Other::traced);
}

}  // namespace strideguard::python
