#include <strideguard/accuracy.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/ill_conditioned.hpp>
#include <strideguard/layout_variants.hpp>

#include "sums.hpp"

namespace strideguard::python {
namespace {

using Name = std::optional<std::string_view>;

nb::list odd_layouts(const HeldView& input) {
  nb::list layouts;
  for (const detail::OddLayout& layout : detail::odd_layouts(input.view)) {
    layouts.append(nb::make_tuple(layout.name, to_python(layout.strides), layout.offset,
                                  layout.bytes_for(input.view)));
  }
  return layouts;
}

Comparison compare_with(const HeldView& result, const Sums& sums, Name accumulator,
                        std::optional<std::int64_t> depth, Name products, Name partials) {
  const auto dtype = [](Name name) {
    return name ? std::optional(dtype_named(*name)) : std::nullopt;
  };
  const Summation summation{dtype(accumulator), depth,
                            products ? std::optional(parse_products(*products)) : std::nullopt,
                            dtype(partials)};
  const nb::gil_scoped_release others_may_run;
  return compare(result.view, sums.exact, summation);
}

/// The caller keeps the views alive.
Sums matmul_sums(const HeldView& a, const HeldView& b, const HeldView* bias,
                 const HeldView* scale_a, const HeldView* scale_b, double scale,
                 std::uintptr_t stream) {
  const auto given = [](const HeldView* held) {
    return held != nullptr ? std::optional(held->view) : std::nullopt;
  };
  ExactSums sums =
      exact_matmul(a.view, b.view, {given(bias), given(scale_a), given(scale_b), scale});
  sums.stream = stream_of(stream);
  return {sums, detail::shape_of(sums)};
}

Accuracy accuracy_of(const HeldView& result, const HeldView& truth, const HeldView& baseline,
                     std::int64_t terms, std::int64_t matmul_terms, std::uintptr_t stream) {
  const nb::gil_scoped_release others_may_run;
  return compare_accuracy(result.view,
                          {truth.view, baseline.view, terms, matmul_terms, stream_of(stream)});
}

double fill_ill_conditioned(const HeldView& x, const HeldView* y, double condition,
                            std::uint64_t seed) {
  const matchers::Conditioning wanted{
      .count = x.view.count(), .condition = condition, .dtype = x.view.dtype(), .seed = seed};
  const matchers::IllConditioned made =
      y != nullptr ? matchers::ill_conditioned_dot(wanted) : matchers::ill_conditioned_sum(wanted);
  copy(x.view, made.x);
  if (y != nullptr) copy(y->view, made.y);
  return made.condition;
}

}  // namespace

void bind_testing(nb::module_& module) {
  using nb::arg;
  using Self = const Comparison&;
  module.def("odd_layouts", odd_layouts);
  nb::class_<Comparison>(module, "Comparison")
      .def_prop_ro("explanation", [](Self self) { return to_string(self.explanation()); })
      .def_ro("elements", &Comparison::elements)
      .def_ro("inconclusive", &Comparison::inconclusive)
      .def_ro("not_explained", &Comparison::not_explained)
      .def_ro("caveat", &Comparison::caveat)
      .def_prop_ro("most_ulps", [](Self self) { return self.most_ulps.ulps; })
      .def_prop_ro("most_ulps_text", detail::most_ulps_text)
      .def("__str__", [](Self self) { return to_string(self); });
  module.def("compare", compare_with, arg("result"), arg("sums"), arg("accumulator").none(),
             arg("depth").none(), arg("products").none(), arg("partials").none());
  module.def("matmul_sums", matmul_sums, arg("a"), arg("b"), arg("bias").none(),
             arg("scale_a").none(), arg("scale_b").none(), arg("scale"), arg("stream"));
  nb::class_<Accuracy>(module, "Accuracy")
      .def_prop_ro("explanation", [](const Accuracy& self) { return to_string(self.verdict); })
      .def_ro("not_explained", &Accuracy::not_explained)
      .def_prop_rw(
          "cause", [](const Accuracy& self) { return self.diagnosis.cause; },
          [](Accuracy& self, std::string cause) { self.diagnosis.cause = std::move(cause); })
      .def("__str__", [](const Accuracy& self) { return to_string(self); });
  module.def("compare_accuracy", accuracy_of);
  module.def("condition_numbers", [](const Sums& sums) { return condition_numbers(sums.exact); });
  module.def("fill_ill_conditioned", fill_ill_conditioned, arg("x"), arg("y").none(),
             arg("condition"), arg("seed"));
}

}  // namespace strideguard::python
