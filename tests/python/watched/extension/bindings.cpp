// An extension that knows nothing of strideguard, with pybind11 functions and custom operators.

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

#include <map>
#include <optional>
#include <thread>

#include "kernels.hpp"
#include "stream.hpp"

namespace {

using at::Tensor;

int cols_of(const Tensor& x) { return static_cast<int>(x.size(-1)); }
int rows_of(const Tensor& x) { return static_cast<int>(x.numel() / x.size(-1)); }
void* stream_of(const Tensor& x) { return current_stream(x.is_cuda()); }

void flat_into(const Tensor& x, const Tensor& out, std::int64_t times) {
  void* const stream = stream_of(x);
  for (; times > 0; --times)
    launch_flat(x.data_ptr<float>(), out.data_ptr<float>(), rows_of(x), cols_of(x), stream);
}

Tensor flat(const Tensor& x) {
  Tensor out = at::empty(x.sizes(), x.options());
  flat_into(x, out, 1);
  return out;
}

Tensor flat_of_contiguous(const Tensor& x) { return flat(x.contiguous()); }

/// It takes its addresses in the way that cannot be seen.
Tensor flat_untyped(const Tensor& x) {
  Tensor out = at::empty(x.sizes(), x.options());
  launch_flat(static_cast<float*>(x.data_ptr()), static_cast<float*>(out.data_ptr()), rows_of(x),
              cols_of(x), stream_of(x));
  return out;
}

Tensor pitched(const Tensor& x) {
  Tensor out = at::empty(x.sizes(), x.options());
  launch_pitched(x.data_ptr<float>(), out.data_ptr<float>(), rows_of(x), cols_of(x), x.stride(-2),
                 stream_of(x));
  return out;
}

Tensor strided(const Tensor& x) {
  Tensor out = at::empty(x.sizes(), x.options());
  launch_strided(
      {x.data_ptr<float>(), out.data_ptr<float>(), cols_of(x), x.stride(-2), x.stride(-1)},
      rows_of(x), stream_of(x));
  return out;
}

Tensor elementwise(const Tensor& x) {
  Tensor out = at::empty_like(x);
  launch_elementwise(static_cast<float*>(x.data_ptr()), static_cast<float*>(out.data_ptr()),
                     static_cast<int>(x.numel()), stream_of(x));
  return out;
}

Tensor add_column(const Tensor& x) {
  launch_add_column(x.data_ptr<float>(), rows_of(x), cols_of(x), stream_of(x));
  return x;
}

/// It changes `counter` both before and after its launch.
Tensor count_and_flat(const Tensor& counter, const Tensor& x) {
  counter.add_(1);
  Tensor out = flat(x);
  counter.add_(10);
  return out;
}

Tensor flat_of_first(const std::vector<Tensor>& all) { return flat_untyped(all.front()); }

/// The same tensors make different launches, as the flags choose.
void flat_of_chosen(const Tensor& x, const Tensor& y, const Tensor& out, bool is_y, bool is_typed) {
  const Tensor& chosen = is_y ? y : x;
  launch_flat(is_typed ? chosen.data_ptr<float>() : static_cast<float*>(chosen.data_ptr()),
              out.data_ptr<float>(), rows_of(x), cols_of(x), stream_of(x));
}

/// It takes its tensors by value, so the dispatcher moves them off its stack.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
Tensor flat_of_either(std::int64_t number, std::optional<Tensor> first, Tensor second) {
  if (number < 0) throw std::invalid_argument("a negative number");
  if (first) second = *first;
  return flat_untyped(second);
}

Tensor with_pitch(const Tensor& x, std::int64_t pitch) {
  Tensor out = at::empty(x.sizes(), x.options());
  launch_pitched(x.data_ptr<float>(), out.data_ptr<float>(), rows_of(x), cols_of(x), pitch,
                 stream_of(x));
  return out;
}

Tensor add_column_and_fail(const Tensor& x) {
  add_column(x);
  throw std::invalid_argument("failed");
}

Tensor draw_and_flat(const std::map<std::string, Tensor>& state, const Tensor& x,
                     const at::Generator& generator) {
  state.at("sum").add_(at::empty_like(state.at("sum")).normal_(0, 1, generator));
  return flat(x);
}

Tensor flat_on_a_thread(const Tensor& x) {
  Tensor out;
  std::thread([&] { out = flat(x); }).join();
  return out;
}

Tensor vectors(const Tensor& given) {
  const Tensor x = given.contiguous();
  Tensor out = at::empty(x.sizes(), x.options());
  launch_vectors(x.data_ptr<float>(), out.data_ptr<float>(), static_cast<int>(x.numel()),
                 stream_of(x));
  return out;
}

Tensor lookup(const Tensor& table, const Tensor& ids) {
  Tensor out = at::empty({ids.numel(), table.size(1)}, table.options());
  launch_lookup(table.data_ptr<float>(), ids.data_ptr<std::int64_t>(), out.data_ptr<float>(),
                rows_of(out), cols_of(out), stream_of(table));
  return out;
}

/// It works out only the first `count` elements, and takes its addresses unseen.
Tensor reciprocal(const Tensor& x, int count) {
  Tensor out = at::empty(x.sizes(), x.options());
  launch_reciprocal(static_cast<float*>(x.data_ptr()), static_cast<float*>(out.data_ptr()), count,
                    stream_of(x));
  return out;
}

/// The functions that are right for every layout, or else raise.
void bind_mended(pybind11::module_ module) {
  module.def("flat", flat_of_contiguous);
  module.def("pitched",
             [](const Tensor& x) { return pitched(x.stride(1) == 1 ? x : x.contiguous()); });
  module.def("elementwise", [](const Tensor& x) {
    return elementwise(x.is_non_overlapping_and_dense() ? x : x.contiguous());
  });
  module.def("add_column", [](const Tensor& x) { return x.copy_(add_column(x.contiguous())); });
  module.def("vectors", [](const Tensor& x) { return vectors(x.clone()); });
  module.def("lookup", [](const Tensor& table, const Tensor& ids) {
    TORCH_CHECK(ids.is_contiguous());
    return lookup(table.contiguous(), ids);
  });
}

struct Doubler {
  Tensor run(const Tensor& x) const { return flat_untyped(x); }
  void keep(const Tensor& x) { kept = add_column(x); }

  Tensor kept;
};

}  // namespace

PYBIND11_MODULE(extension, module) {
  module.def("flat", flat, pybind11::arg("x"));
  module.def("flat_into", flat_into, pybind11::call_guard<pybind11::gil_scoped_release>());
  module.def("flat_of_contiguous", flat_of_contiguous);
  module.def("flat_untyped", flat_untyped);
  module.def("pitched", pitched);
  module.def("strided", strided);
  module.def("elementwise", elementwise);
  module.def("add_column", add_column);
  module.def("count_and_flat", count_and_flat);
  module.def("flat_of_first", flat_of_first);
  module.def("flat_of_chosen", flat_of_chosen, pybind11::arg("x"), pybind11::arg("y"),
             pybind11::arg("out"), pybind11::arg("is_y"), pybind11::arg("is_typed"));
  module.def("flat_of_chosen_unnamed", flat_of_chosen);
  module.def("flat_of_transpose", [](const Tensor& x) { return flat_untyped(x.t()); });
  module.def("with_pitch", with_pitch);
  module.def("add_column_and_fail", add_column_and_fail);
  module.def("add_column_and_select", [](const Tensor& x) { return add_column(x).select(0, 0); });
  module.def("add_column_and_triple", [](const Tensor& x) { return add_column(x).mul_(3); });
  module.def("draw_and_flat", draw_and_flat);
  module.def("flat_on_a_thread", flat_on_a_thread);
  module.def("vectors", vectors, pybind11::arg("x"));
  module.def("lookup", lookup, pybind11::arg("table"), pybind11::arg("ids"));
  module.def("reciprocal", reciprocal);
  module.def("add_column_to_copy", [](const Tensor& x) { add_column(x.contiguous()); });
  bind_mended(module.def_submodule("mended"));
  pybind11::class_<Doubler>(module, "Doubler")
      .def(pybind11::init<>())
      .def("run", &Doubler::run)
      .def("keep", &Doubler::keep);
}

TORCH_LIBRARY(watched, library) {
  library.def("flat(Tensor x) -> Tensor");
  library.def("flat_into(Tensor x, Tensor(a!) out, int times) -> ()");
  library.def("flat_of_either(int number, Tensor? first, *, Tensor second) -> Tensor");
  library.def("flat_of_first(Tensor[] all) -> Tensor");
  library.def("composite(Tensor x) -> Tensor", flat_untyped);
  library.def("squared(Tensor x) -> Tensor", [](const Tensor& x) { return x.mul(x); });
}

// The stand-in's tensors are on the host, and only a composite kernel serves both kinds.
#ifdef STAND_IN
TORCH_LIBRARY_IMPL(watched, CompositeExplicitAutograd, library) {
#else
TORCH_LIBRARY_IMPL(watched, CUDA, library) {
#endif
  library.impl("flat", flat_untyped);
  library.impl("flat_into", flat_into);
  library.impl("flat_of_either", flat_of_either);
  library.impl("flat_of_first", [](at::TensorList all) { return flat_of_first(all.vec()); });
}
