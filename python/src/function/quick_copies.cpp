#include "quick_copies.hpp"

#include <algorithm>
#include <utility>

#include <strideguard/stats.hpp>

#include "../libtorch.hpp"
#include "../torch.hpp"
#include "hand_back.hpp"

namespace strideguard::python {
namespace {

constexpr std::int64_t max_spare_bytes = 1 << 20;

void* new_like(const View& model, nb::object& tensor) {
  tensor = torch_empty(model.shape(), model.strides(), model.dtype(), model.device());
  return data_of(tensor);
}

/// While it lasts, new tensors are no inference tensors unless the original is one. Such a tensor
/// has no version to show a write, and cannot require a gradient.
class LikeOriginal {
 public:
  explicit LikeOriginal(nb::handle original) {
    if (!is_inference_mode() || is_inference(original)) return;
    mode_ = nb::module_::import_("torch").attr("inference_mode")(false);
    mode_.attr("__enter__")();
  }
  LikeOriginal(const LikeOriginal&) = delete;
  LikeOriginal& operator=(const LikeOriginal&) = delete;
  ~LikeOriginal() {
    if (mode_.is_valid())
      Py_XDECREF(PyObject_CallMethod(mode_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
  }

 private:
  nb::object mode_;
};

/// Takes the spare for the copy with this index, if it has that copy's layout.
bool take(SpareBaseline& spare, std::size_t index, QuickCopy& each, Stream stream) {
  if (!spare.tensor.is_valid() || spare.stream != stream) return false;
  const View& its = spare.plan->copies[index].model;
  const View& model = each.planned.model;
  if (&its != &model && (its.device() != model.device() || its.dtype() != model.dtype() ||
                         its.shape() != model.shape() || its.strides() != model.strides()))
    return false;
  each.baseline = std::move(spare.tensor);
  each.memory.baseline = spare.data;
  return true;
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
nb::object call_changed(const FunctionCall& call, const QuickPlan& plan,
                        std::span<const QuickCopy> copies) {
  const std::size_t count = call.args.size();
  const nb::object positional = result_of(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (std::size_t i = 0; i < count; ++i) fill_tuple(positional, i, tuple_item(call.args, i));
  nb::dict named = call.kwargs;
  const auto change = [&](int parameter, nb::handle value) {
    if (std::cmp_less(parameter, std::min(count, call.signature.variadic.value_or(SIZE_MAX))))
      return fill_tuple(positional, parameter, value);
    if (named.is(call.kwargs)) named = nb::steal<nb::dict>(PyDict_Copy(named.ptr()));
    named[call.signature.names[parameter]] = value;
  };
  for (const auto& [parameter, value] : plan.integers) change(parameter, value);
  for (const QuickCopy& each : copies) change(each.planned.parameter, each.tensor);
  return nb::steal(PyObject_Call(call.function.ptr(), positional.ptr(), named.ptr()));
}

}  // namespace

std::optional<nb::object> call_with_quick_copies(const FunctionCall& call,
                                                 const std::shared_ptr<const QuickPlan>& plan,
                                                 SpareBaselines& spares) {
  if (!plan->copies.empty() && may_torch_be_recording()) return std::nullopt;
  std::vector<QuickCopy> copies;
  copies.reserve(plan->copies.size());
  for (const QuickPlan::Copy& planned : plan->copies) {
    nb::object given = call.signature.value_of(planned.parameter, call.args, call.kwargs);
    if (has_grad(given)) return std::nullopt;
    copies.push_back({planned, std::move(given)});
  }
  const std::optional<Stream> stream = torch_stream(plan->device);
  if (!stream) return std::nullopt;

  // A graph that is being captured has to keep its memory, and so takes no spare. Neither the host
  // nor PyTorch's default stream can be captured.
  const bool is_captured = *stream != nullptr && detail::is_capturing(*stream);
  const std::size_t with_spares = is_captured ? 0 : std::min(spares.size(), copies.size());
  CopyCounts counts{.launches = 1};
  for (std::size_t i = 0; i < copies.size(); ++i) {
    QuickCopy& each = copies[i];
    const QuickPlan::Copy& planned = each.planned;
    const LikeOriginal mode(each.original);
    each.memory = {.original = data_of(each.original),
                   .copy = new_like(planned.model, each.tensor)};
    if (planned.writes == Writes::changes &&
        (i >= with_spares || !take(spares[i], i, each, *stream)))
      each.memory.baseline = new_like(planned.model, each.baseline);
    if (planned.writes != Writes::all) planned.trip.copy_in(each.memory, *stream);
    if (planned.writes != Writes::none && planned.has_own_storage)
      each.version = version_of(each.original);
    stand_in(each);
    const int ways = planned.writes == Writes::changes ? 2 : 1;
    counts.copies += ways;
    counts.bytes += ways * planned.model.bytes();
  }
  if (!copies.empty()) detail::count_copies(call.signature.kernel, is_captured, counts);

  nb::object result = call_changed(call, *plan, copies);
  const CopiedCall copied{call.source, call.args, copies, *stream};
  if (!result.is_valid()) {
    nb::python_error error;
    hand_back_in_python(copied, result);
    error.restore();
    throw nb::python_error();
  }
  if (!is_usual_outcome(copied)) return hand_back_in_python(copied, result);
  result = hand_back(copied, std::move(result));
  for (std::size_t i = 0; i < with_spares; ++i) {
    QuickCopy& each = copies[i];
    if (each.memory.baseline == nullptr || each.planned.model.bytes() > max_spare_bytes) continue;
    // Releasing a tensor lets other threads run, so the old spare goes once the new one is whole.
    SpareBaseline spare{std::move(each.baseline), each.memory.baseline, plan, *stream};
    std::swap(spares[i], spare);
  }
  return result;
}

}  // namespace strideguard::python
