#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>

#include <strideguard/detail/inferred.hpp>

#include "arguments.hpp"

namespace strideguard::python {
namespace {

using detail::InferredCode;

/// The code in this LLVM IR, for calls that have `arguments` values once they are laid flat.
void construct_code(InferredCode* self, const std::string& text,
                    const std::vector<InferredCode::Place>& places, std::size_t arguments,
                    const Sizes& constants, const std::vector<std::string>& waivers) {
  const nb::gil_scoped_release others_may_run;
  new (self) InferredCode(ir::summarize(text), places, arguments, constants, waivers);
}

/// The worst verdict, and a row for each pointer.
nb::tuple judge_values(const InferredCode& code, const nb::list& values,
                       const std::array<std::int64_t, 3>& grid) {
  Arguments arguments;
  arguments.add_all(values);
  if (arguments.size() != code.relevant_bits.size())
    throw InvalidArgument("the call has another form");
  const detail::Verdicts verdicts = code.judge(arguments.arguments(), {grid[0], grid[1], grid[2]});
  return nb::make_tuple(to_string(verdicts.worst), to_python(verdicts));
}

}  // namespace

nb::list to_python(const detail::Verdicts& verdicts) {
  nb::list rows;
  for (const auto& [name, verdict, finding, is_gathered, is_waived] : verdicts.pointers) {
    const nb::object shown =
        finding ? nb::object(to_python(std::span(&*finding, 1))[0]) : nb::none();
    rows.append(nb::make_tuple(name, to_string(verdict), shown, is_gathered, is_waived));
  }
  return rows;
}

void bind_code(nb::module_& module) {
  using nb::arg;
  nb::class_<InferredCode>(module, "Code")
      .def("__init__", construct_code, arg("llvm_ir"), arg("places"), arg("arguments"),
           arg("constants"), arg("waivers"))
      .def_rw("has_folded_ones", &InferredCode::has_folded_ones)
      .def_rw("general", &InferredCode::general)
      .def("judge", judge_values)
      .def_ro("serial", &InferredCode::serial)
      .def_prop_ro("blind_spot", [](const InferredCode& self) {
        return self.has_hidden_pointers() ? std::optional(ir::hidden_pointers_text) : std::nullopt;
      });
  module.def("can_read_ir", ir::can_read_ir);
}

}  // namespace strideguard::python
