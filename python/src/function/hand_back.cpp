#include "hand_back.hpp"

#include <algorithm>
#include <list>

#include <strideguard/detail/comparison.hpp>

#include "../libtorch.hpp"
#include "../torch.hpp"

namespace strideguard::python {
namespace {

/// Whether the copy has the memory, the dtype, the shape and the strides that it was made with.
bool lies_as_made(const QuickCopy& each) {
  const View& model = each.planned.model;
  const std::optional<TorchTensor> now = read_tensor(each.tensor);
  if (!now || now->is_conj || now->is_neg) return false;
  const DLTensor& described = now->described;
  return now->address() == reinterpret_cast<std::uintptr_t>(each.memory.copy) &&
         now->storage_bytes >= model.byte_range().size() &&
         dtype_code_of(each.tensor) == dtype_code_of(each.original) &&
         std::ranges::equal(std::span(described.shape, described.ndim), model.shape()) &&
         std::ranges::equal(std::span(described.strides, described.ndim), model.strides());
}

/// Whether the copy has its memory and its history, neither tensor has got a gradient, and PyTorch
/// has written the copy only if its changes can be written back.
bool has_only_new_values(const QuickCopy& each) {
  static const Identifier grad_fn("grad_fn");
  if (!is_plain_torch_tensor(each.tensor) || has_grad(each.tensor) || has_grad(each.original) ||
      (each.version && version_of(each.original) != each.version))
    return false;
  if (!lies_as_made(each)) return false;
  const bool is_counted = version_of(each.tensor) != 0;
  if (each.planned.repeats) return !is_counted && each.planned.model.is_contiguous();
  return !is_counted ||
         (each.planned.writes == Writes::changes && grad_fn.of(each.tensor).is(each.history));
}

/// Whether an autograd.Function may have marked a copy, or kept one that its backward pass updates.
bool may_need_mending(nb::handle value, std::span<const QuickCopy> copies) {
  static const Identifier dirty("dirty_tensors");
  static const Identifier non_differentiable("non_differentiable");
  const auto may_be_state = [](const QuickCopy& each) {
    return each.planned.writes != Writes::none && Py_REFCNT(each.tensor.ptr()) > 1 &&
           !requires_grad(each.original);
  };
  return is_function_context(value) &&
         (!dirty.of(value).is_none() || !non_differentiable.of(value).is_none() ||
          std::ranges::any_of(copies, may_be_state));
}

/// The value with each copy's original in its place. Null if it may be a container other than a
/// plain tuple.
nb::object with_originals(nb::handle value, const CopiedCall& call) {
  static const Identifier takes_gradients("takes_gradients");
  for (const QuickCopy& each : call.copies) {
    if (!value.is(each.tensor)) continue;
    // An incoming gradient is not written back, so its copy may be a result of its own.
    const bool is_own =
        each.planned.writes == Writes::none && takes_gradients.of(call.source).is(Py_True);
    return is_own ? each.tensor : each.original;
  }
  PyObject* const object = value.ptr();
  if (is_plain_torch_tensor(value) || value.is_none() || PyLong_Check(object) ||
      PyFloat_Check(object) || is_function_context(value))
    return nb::borrow(value);
  if (!PyTuple_CheckExact(object)) return {};
  const nb::object made = result_of(PyTuple_New(PyTuple_Size(object)));
  bool is_same = true;
  for (std::size_t i = 0; i < nb::len(value); ++i) {
    const nb::object member = with_originals(tuple_item(value, i), call);
    if (!member.is_valid()) return {};
    is_same &= member.is(tuple_item(value, i));
    fill_tuple(made, i, member);
  }
  return is_same ? nb::borrow(value) : made;
}

/// The result for the caller, once no context has a copy where it needs the original.
nb::object callers_result(const CopiedCall& call, nb::object result) {
  const auto is_kept = [](const QuickCopy& each) { return Py_REFCNT(each.tensor.ptr()) > 1; };
  if (std::ranges::none_of(call.copies, is_kept)) return result;
  const nb::handle first = call.args.empty() ? Py_None : tuple_item(call.args, 0);
  if (!may_need_mending(first, call.copies) && !may_need_mending(result, call.copies)) {
    if (nb::object found = with_originals(result, call)) return found;
  }
  nb::list pairs;
  for (const QuickCopy& each : call.copies)
    pairs.append(nb::make_tuple(each.original, each.tensor, static_cast<int>(each.planned.writes)));
  return call.source.attr("with_originals")(pairs, call.args, result);
}

}  // namespace

bool is_usual_outcome(const CopiedCall& call) {
  return std::ranges::all_of(call.copies, has_only_new_values);
}

nb::object hand_back(const CopiedCall& call, nb::object result) {
  // A comparison starts first and is waited for last, since its answer takes the longest.
  std::list<std::pair<nb::handle, detail::Comparison>> broadcasts;
  for (const QuickCopy& each : call.copies) {
    const QuickPlan::Copy& planned = each.planned;
    if (planned.repeats) {
      if (call.stream != nullptr && detail::is_capturing(call.stream)) continue;
      broadcasts.emplace_back(std::piecewise_construct, std::tie(planned.name),
                              std::tuple(planned.model.device(), each.memory.copy,
                                         each.memory.baseline, planned.model.bytes(), call.stream));
    } else if (planned.writes != Writes::none) {
      planned.trip.write_back(each.memory, call.stream);
      if (version_of(each.tensor) != 0) count_write(each.original);
    }
  }
  result = callers_result(call, std::move(result));
  for (QuickCopy& each : call.copies) {
    each.tensor.reset();
    each.history.reset();
  }
  nb::handle written;
  for (auto& [name, comparison] : broadcasts) {
    const nb::gil_scoped_release others_may_run;
    if (comparison.finds_changes() && !written.is_valid()) written = name;
  }
  if (written.is_valid()) call.source.attr("refuse_written_broadcast")(written);
  return result;
}

nb::object hand_back_in_python(const CopiedCall& call, nb::handle result) {
  nb::list stages;
  for (const QuickCopy& each : call.copies) {
    const View& model = each.planned.model;
    const View made(each.memory.copy, model.dtype(), model.shape(), model.strides(),
                    model.device());
    stages.append(nb::make_tuple(each.planned.name, each.original, each.tensor, each.baseline,
                                 static_cast<int>(each.planned.writes), each.history,
                                 HeldView{made}, each.version));
  }
  return call.source.attr("finish")(stages, call.args, result.is_valid() ? result : nb::none(),
                                    !result.is_valid());
}

}  // namespace strideguard::python
