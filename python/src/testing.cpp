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
                        std::optional<std::int64_t> depth, Name products) {
  const auto dtype = [](Name name) {
    return name ? std::optional(dtype_named(*name)) : std::nullopt;
  };
  return compare(result.view, sums.exact, {dtype(accumulator), depth, dtype(products)});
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
      .def_prop_ro("most_ulps", [](Self self) { return self.most_ulps.ulps; })
      .def_prop_ro("most_ulps_text", detail::most_ulps_text)
      .def("__str__", [](Self self) { return to_string(self); });
  module.def("compare", compare_with, arg("result"), arg("sums"), arg("accumulator").none(),
             arg("depth").none(), arg("products").none());
  module.def("condition_numbers", [](const Sums& sums) { return condition_numbers(sums.exact); });
  module.def("fill_ill_conditioned", fill_ill_conditioned, arg("x"), arg("y").none(),
             arg("condition"), arg("seed"));
}

}  // namespace strideguard::python
