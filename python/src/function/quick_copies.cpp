#include "quick_copies.hpp"

#include <algorithm>
#include <utility>

#include <strideguard/overlap.hpp>
#include <strideguard/stats.hpp>

#include "../autograd.hpp"
#include "../torch.hpp"
#include "hand_back.hpp"

namespace strideguard::python {
namespace {

constexpr std::int64_t small_bytes = 1 << 20;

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
  if (stage.positions.size() > 1 || stage.align > torch_alignment || view.is_conj() ||
      view.is_neg() || view.dtype() != stage.copy.dtype() || view.shape() != stage.copy.shape())
    return false;
  for (std::size_t other = 0; other < plan.call().size(); ++other) {
    const View* neighbour = plan.call().tensor(other);
    if (other != own && neighbour != nullptr && overlap(view, *neighbour) != Overlap::no)
      return false;
  }
  return true;
}

View new_like(const View& model, Device device, nb::object& tensor) {
  tensor = torch_empty(model.shape(), model.strides(), model.dtype(), device);
  return View(read_tensor(tensor).value());
}

/// A graph that is being captured has to keep its memory, and so takes no spare.
void take_baseline(QuickCopy& each, SpareBaseline& spare, Stream stream, bool is_captured) {
  const View& model = *each.to;
  if (is_captured || !spare.view || spare.stream != stream ||
      spare.view->device() != model.device() || spare.view->dtype() != model.dtype() ||
      spare.view->shape() != model.shape() || spare.view->strides() != model.strides()) {
    each.before = new_like(model, model.device(), each.baseline);
    return;
  }
  each.baseline = std::move(spare.tensor);
  each.before = std::exchange(spare.view, std::nullopt);
}

/// On a GPU, a small tensor goes to its copy and its baseline in one launch, as to two slices of
/// one view.
void copy_in(const QuickCopy& each, Stream stream) {
  const View& to = *each.to;
  const Device device = to.device();
  if (each.writes == Writes::all) return;
  if (!each.before || device == Device::host() || to.bytes() > small_bytes) {
    detail::copy_on(device, to, each.from, stream);
    if (each.before) detail::copy_on(device, *each.before, to, stream);
    return;
  }
  const auto twice = [](const View& view, std::uintptr_t address, std::int64_t step) {
    Dims shape{2};
    Dims strides{step};
    for (const std::int64_t size : view.shape()) shape.push_back(size);
    for (const std::int64_t stride : view.strides()) strides.push_back(stride);
    return View(reinterpret_cast<void*>(address), view.dtype(), shape, strides, view.device());
  };
  const auto [low, high] = std::minmax({to.address(), each.before->address()});
  detail::copy_on(device, twice(to, low, static_cast<std::int64_t>(high - low) / to.element_size()),
                  twice(each.from, each.from.address(), 0), stream);
}

/// Gives the copy the original's class, its attributes and its place in autograd's graph.
void stand_in(QuickCopy& each) {
  static const Identifier grad_fn("grad_fn");
  static const Identifier class_name("__class__");
  if (requires_grad(each.original)) {
    each.tensor = linked(each.original, each.tensor);
    each.history = grad_fn.of(each.tensor);
  }
  if (is_parameter(each.original)) nb::setattr(each.tensor, class_name.get(), each.original.type());
  const nb::object attributes = result_of(PyObject_GenericGetDict(each.original.ptr(), nullptr));
  if (PyObject_GenericSetDict(each.tensor.ptr(), attributes.ptr(), nullptr) != 0)
    throw nb::python_error();
}

/// Calls the function with some of its arguments changed. The result is null if it has raised.
nb::object call_changed(const Signature& signature, const CallPlan& plan, nb::handle function,
                        const nb::tuple& args, const nb::dict& kwargs,
                        std::span<const QuickCopy> copies) {
  const nb::object positional = result_of(PyTuple_New(static_cast<Py_ssize_t>(args.size())));
  for (std::size_t i = 0; i < args.size(); ++i) fill_tuple(positional, i, tuple_item(args, i));
  nb::dict named = kwargs;
  const auto change = [&](std::size_t position, nb::handle value) {
    const int parameter = plan.form().leaves[position].parameter;
    if (std::cmp_less(parameter, std::min(args.size(), signature.variadic.value_or(SIZE_MAX))))
      return fill_tuple(positional, parameter, value);
    if (named.is(kwargs)) named = nb::steal<nb::dict>(PyDict_Copy(kwargs.ptr()));
    named[signature.names[parameter]] = value;
  };
  for (const auto& [position, value] : plan.integers()) change(position, nb::int_(value));
  for (const QuickCopy& each : copies) change(each.position, each.tensor);
  return nb::steal(PyObject_Call(function.ptr(), positional.ptr(), named.ptr()));
}

}  // namespace

std::optional<nb::object> call_with_quick_copies(const Signature& signature, nb::handle source,
                                                 const CallPlan& plan, nb::handle function,
                                                 const nb::tuple& args, const nb::dict& kwargs,
                                                 SpareBaseline& spare) {
  if (!plan.is_simple() || (!plan.stages().empty() && may_torch_be_recording()))
    return std::nullopt;
  std::vector<QuickCopy> copies;
  copies.reserve(plan.stages().size());
  for (const detail::Stage& stage : plan.stages()) {
    const std::size_t position = stage.positions.front();
    const View& view = *plan.call().tensor(position);
    nb::object given = signature.value_of(plan.form().leaves[position].parameter, args, kwargs);
    if (at_tensor_of(given) == nullptr || has_grad(given) || !is_usual_stage(plan, stage) ||
        (!copies.empty() && view.device() != copies[0].from.device()))
      return std::nullopt;
    copies.push_back(
        {position, std::move(given), writes_of(plan.call().parameters[position]), view});
  }
  const Device device = copies.empty() ? Device::host() : copies[0].from.device();
  const std::optional<Stream> stream = torch_stream(device);
  if (!stream) return std::nullopt;

  const bool is_captured = device != Device::host() && detail::is_capturing(*stream);
  CopyCounts counts{.launches = 1};
  for (std::size_t i = 0; i < copies.size(); ++i) {
    QuickCopy& each = copies[i];
    const View& model = plan.stages()[i].copy;
    each.to = new_like(model, device, each.tensor);
    if (each.writes == Writes::changes) take_baseline(each, spare, *stream, is_captured);
    copy_in(each, *stream);
    if (each.writes != Writes::none && has_own_storage(plan, each.position))
      each.version = version_of(each.original);
    stand_in(each);
    const int ways = each.writes == Writes::changes ? 2 : 1;
    counts.copies += ways;
    counts.bytes += ways * model.bytes();
  }
  if (!copies.empty()) detail::count_copies(signature.kernel, is_captured, counts);

  nb::object result = call_changed(signature, plan, function, args, kwargs, copies);
  const CopiedCall call{source, plan.form().names, args, copies, *stream};
  if (!result.is_valid()) {
    nb::python_error error;
    hand_back_in_python(call, result);
    error.restore();
    throw nb::python_error();
  }
  if (!is_usual_outcome(call)) return hand_back_in_python(call, result);
  result = hand_back(call, std::move(result));
  for (const QuickCopy& each : copies) {
    if (each.before && !is_captured && each.before->bytes() <= small_bytes)
      spare = {each.baseline, each.before, *stream};
  }
  return result;
}

}  // namespace strideguard::python
