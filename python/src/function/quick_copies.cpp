#include "quick_copies.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <strideguard/overlap.hpp>
#include <strideguard/stats.hpp>

#include "../torch.hpp"

namespace strideguard::python {
namespace {

constexpr std::int64_t small_bytes = 1 << 20;

struct QuickCopy {
  nb::object original;
  Writes writes;
  View from;
  nb::object tensor{};
  nb::object history = nb::none();  ///< Its grad_fn before the call.
  nb::object baseline = nb::none();
  std::optional<View> to{};
  std::optional<View> before{};  ///< The baseline's.
  /// The original's version before the call, if a change in it would show that the function has
  /// written the original by another way than an argument.
  std::optional<int> version{};
};

/// An inference tensor has none, and counts as one that is never changed.
int version_of(nb::handle tensor) {
  static PyObject* const version = PyUnicode_InternFromString("_version");
  static PyObject* const is_inference = PyUnicode_InternFromString("is_inference");
  if (nb::cast<bool>(nb::getattr(tensor, is_inference)())) return 0;
  return nb::cast<int>(nb::getattr(tensor, version));
}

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

/// Whether it may be written, though several of its indices reach one element.
bool repeats(const QuickCopy& each) {
  return each.before && self_overlap(each.from) != Overlap::no;
}

/// True proves that the copy of such a tensor is as it was. It waits for the GPU.
bool is_unchanged(const QuickCopy& each, Stream stream) {
  const View& copy = *each.to;
  if (!copy.is_contiguous()) return false;
  if (copy.device() == Device::host())
    return std::memcmp(copy.data(), each.before->data(), copy.bytes()) == 0;
  return !detail::is_capturing(stream) && nb::cast<bool>(each.tensor.attr("equal")(each.baseline));
}

void write_back(const QuickCopy& each, Stream stream) {
  const Device device = each.from.device();
  if (each.writes == Writes::all) detail::copy_on(device, each.from, *each.to, stream);
  if (each.before && !repeats(each))
    detail::copy_changes_on(device, each.from, *each.to, *each.before, stream);
}

/// Whether the function has not kept the copy, nor had PyTorch change it, nor given it other memory
/// or a gradient, and has left the original and its gradient alone too.
bool is_left_alone(const QuickCopy& each) {
  if (Py_REFCNT(each.tensor.ptr()) > 1 || has_grad(each.tensor) || has_grad(each.original))
    return false;
  const std::optional<TorchTensor> now = read_tensor(each.tensor);
  if (!now || now->storage_bytes < each.to->bytes() || !same_elements(View(*now), *each.to))
    return false;
  return version_of(each.tensor) == 0 &&
         (!each.version || version_of(each.original) == each.version);
}

void share_attributes(nb::handle original, nb::handle copy) {
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(original.ptr(), nullptr));
  if (!attributes.is_valid() || PyObject_GenericSetDict(copy.ptr(), attributes.ptr(), nullptr) != 0)
    throw nb::python_error();
}

/// Calls the function with some of its arguments changed. The result is null if it has raised.
nb::object call_changed(const Signature& signature, const CallPlan& plan, nb::handle function,
                        const nb::tuple& args, const nb::dict& kwargs,
                        std::span<const QuickCopy> copies) {
  const nb::list positional(args);
  const auto named = nb::steal<nb::dict>(PyDict_Copy(kwargs.ptr()));
  const auto change = [&](std::size_t position, nb::handle value) {
    const int parameter = plan.form().leaves[position].parameter;
    if (std::cmp_less(parameter, std::min(args.size(), signature.variadic.value_or(SIZE_MAX)))) {
      positional[parameter] = value;
    } else {
      named[signature.names[parameter]] = value;
    }
  };
  for (const auto& [position, value] : plan.integers()) change(position, nb::int_(value));
  for (std::size_t i = 0; i < copies.size(); ++i)
    change(plan.stages()[i].positions.front(), copies[i].tensor);
  return nb::steal(PyObject_Call(function.ptr(), nb::tuple(positional).ptr(), named.ptr()));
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
    if (!is_plain_torch_tensor(given) || is_parameter(given) || has_grad(given) ||
        !is_usual_stage(plan, stage) ||
        (!copies.empty() && view.device() != copies[0].from.device()))
      return std::nullopt;
    copies.push_back({std::move(given), writes_of(plan.call().parameters[position]), view});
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
    if (each.writes != Writes::none && has_own_storage(plan, plan.stages()[i].positions.front()))
      each.version = version_of(each.original);
    if (requires_grad(each.original)) {
      each.tensor = source.attr("linked")(each.original, each.tensor);
      each.history = each.tensor.attr("grad_fn");
    }
    share_attributes(each.original, each.tensor);
    const int ways = each.writes == Writes::changes ? 2 : 1;
    counts.copies += ways;
    counts.bytes += ways * model.bytes();
  }
  if (!copies.empty()) detail::count_copies(signature.kernel, is_captured, counts);

  nb::object result = call_changed(signature, plan, function, args, kwargs, copies);
  std::optional<nb::python_error> error;
  if (!result.is_valid()) error.emplace();
  const auto is_usual = [&](const QuickCopy& each) {
    return is_left_alone(each) && (!repeats(each) || is_unchanged(each, *stream));
  };
  if (!error && std::ranges::all_of(copies, is_usual)) {
    for (const QuickCopy& each : copies) {
      write_back(each, *stream);
      if (each.before && !is_captured && each.before->bytes() <= small_bytes)
        spare = {each.baseline, each.before, *stream};
    }
  } else {
    nb::list stages;
    for (std::size_t i = 0; i < copies.size(); ++i) {
      const QuickCopy& each = copies[i];
      stages.append(nb::make_tuple(plan.form().names[plan.stages()[i].positions.front()],
                                   each.original, each.tensor, each.baseline,
                                   static_cast<int>(each.writes), each.history, HeldView{*each.to},
                                   each.version));
    }
    result = source.attr("finish")(stages, args, error ? nb::none() : result, error.has_value());
  }
  if (error) {
    error->restore();
    throw nb::python_error();
  }
  return result;
}

}  // namespace strideguard::python
