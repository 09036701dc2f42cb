#include <algorithm>
#include <memory>

#include <strideguard/accumulator.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "allocator.hpp"
#include "gpus.hpp"
#include "sums.hpp"

namespace strideguard::python {
namespace {

/// Python chooses who makes a copy or a sum. This makes sure that no mistake there reaches CUDA.
const View& for_own_kernels(const HeldView& held) {
  if (!detail::is_amd_gpu(held.view.device())) return held.view;
  throw InvalidArgument(detail::concat("strideguard's own kernels cannot use memory on ",
                                       detail::device_text(held.view.device())));
}

/// A context manager that holds a CurrentGpu.
struct OnGpu {
  int device;
  std::shared_ptr<CurrentGpu> held{};
};

void convert_views(const HeldView& destination, const HeldView& source, std::uintptr_t stream) {
  const View& to = for_own_kernels(destination);
  const View& from = for_own_kernels(source);
  if (to.shape() != from.shape() || to.device() != from.device() ||
      !detail::can_convert(from.dtype(), to.dtype())) {
    throw InvalidArgument(
        detail::concat("cannot convert ", to_string(from), " to ", to_string(to)));
  }
  detail::copy_on(to.device(), to, from, stream_of(stream));
}

Method method_named(std::string_view name) {
  for (const Method method : {Method::exact, Method::kahan, Method::pairwise}) {
    if (name == to_string(method)) return method;
  }
  throw InvalidArgument(
      detail::concat("a method is exact, kahan or pairwise, not ", detail::excerpt(name)));
}

void reduce_into_views(const HeldView& values, const HeldView* bounds, const Sums& sums,
                       std::string_view method, nb::handle scratch) {
  Results results{values.view};
  if (bounds != nullptr) results.bounds = bounds->view;
  LibraryAllocator allocator([scratch] { return scratch; });
  reduce_into(results, sums.exact, method, allocator);
}

void accumulate_into(const HeldView& state, const Sums& sums) {
  const auto& [x, y, axes, stream, epilogue] = sums.exact;
  y ? accumulate(state.view, x, *y, {.stream = stream})
    : accumulate(state.view, x, {.stream = stream});
}

void construct(Sums* self, const HeldView& x, const HeldView* y, const std::optional<Sizes>& axes,
               std::uintptr_t stream) {
  const ExactSums exact{for_own_kernels(x),
                        y != nullptr ? std::optional(for_own_kernels(*y)) : std::nullopt,
                        axes ? ReducedAxes(*axes) : ReducedAxes(), stream_of(stream)};
  new (self) Sums{exact, detail::shape_of(exact)};
}

}  // namespace

Dims shape_with_kept_axes(const ExactSums& checked, const Dims& shape) {
  const int rank = std::max(checked.x.rank(), checked.y ? checked.y->rank() : 0);
  const std::optional<Dims>& listed = checked.axes.listed;
  const std::int64_t* next = shape.begin();
  Dims kept;
  for (int axis = 0; axis < rank; ++axis) {
    const auto is_it = [&](std::int64_t each) { return each == axis || each == axis - rank; };
    kept.push_back(!listed || std::ranges::any_of(*listed, is_it) ? 1 : *next++);
  }
  return kept;
}

void reduce_into(const Results& results, const ExactSums& sums, std::string_view method,
                 Allocator& scratch) {
  const auto& [x, y, axes, stream, epilogue] = sums;
  const ReduceOptions options{
      .method = method_named(method), .stream = stream, .allocator = &scratch};
  const nb::gil_scoped_release others_may_run;
  y ? dot_into(results, x, *y, axes, options) : sum_into(results, x, axes, options);
}

void bind_operations(nb::module_& module) {
  using nb::arg;
  using Held = const HeldView&;
  const nb::call_guard<nb::gil_scoped_release> others_may_run;
  module.def("has_gpu", has_gpu);
  module.attr("FIRST_AMD_GPU") = detail::first_amd_gpu;
  module.def("has_own_kernels", [](int device) { return has_own_kernels(device_of(device)); });
  nb::class_<OnGpu>(module, "OnGpu")
      .def(nb::init<int>())
      .def("__enter__",
           [](OnGpu& self) { self.held = std::make_shared<CurrentGpu>(device_of(self.device)); })
      .def("__exit__", [](OnGpu& self, const nb::args&) { self.held.reset(); });
  // The usual name of the dtype that is called so and has that size, or else of opaque bits.
  module.def("dtype_or_bits", [](std::string_view name, std::int64_t size) {
    std::optional<Dtype> dtype = parse_dtype(name);
    if (!dtype || info(*dtype).size != size) dtype = opaque_dtype(size);
    return dtype ? std::optional(to_string(*dtype)) : std::nullopt;
  });
  module.def(
      "synchronize", [](std::uintptr_t stream) { synchronize(stream_of(stream)); }, others_may_run);
  module.def("overlaps", [](Held a, Held b) { return overlap(a.view, b.view) != Overlap::no; });
  module.def("overlaps_itself", [](Held each) { return self_overlap(each.view) != Overlap::no; });
  module.def(
      "copy",
      [](Held destination, Held source, std::uintptr_t stream) {
        copy(for_own_kernels(destination), for_own_kernels(source), stream_of(stream));
      },
      others_may_run);
  // The conversion of a repair, for views that do not overlap. It does not check integers' values.
  module.def("convert", convert_views, others_may_run);
  module.def(
      "copy_changes",
      [](Held destination, Held source, Held baseline, std::uintptr_t stream) {
        detail::copy_changes_on(destination.view.device(), for_own_kernels(destination),
                                for_own_kernels(source), for_own_kernels(baseline),
                                stream_of(stream));
      },
      others_may_run);

  nb::class_<Sums>(module, "Sums")
      .def("__init__", construct, arg("x"), arg("y").none(), arg("axes").none(), arg("stream"),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def_prop_ro("shape", [](const Sums& self) { return to_python(self.result.shape); })
      .def_prop_ro("kept_shape",
                   [](const Sums& self) {
                     return to_python(shape_with_kept_axes(self.exact, self.result.shape));
                   })
      .def_prop_ro("dtype", [](const Sums& self) { return to_string(self.result.dtype); });
  module.def("reduce_into", reduce_into_views, arg("values"), arg("bounds").none(), arg("sums"),
             arg("method"), arg("scratch"));
  // The usual name of a dtype. It raises InvalidArgument unless a sum can be rounded to that.
  module.def("reducible", [](std::string_view dtype) {
    return to_string(detail::require_reducible(dtype_named(dtype)));
  });

  module.attr("STATE_WORDS") = Accumulator::words;
  module.def("accumulate", accumulate_into, others_may_run);
  module.def("round_into", [](Held value, Held state, std::uintptr_t stream) {
    round_into(value.view, state.view, stream_of(stream));
  });
}

}  // namespace strideguard::python
