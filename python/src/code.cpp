#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <strideguard/detail/inferred.hpp>
#include <strideguard/detail/text.hpp>

#include "arguments.hpp"
#include "watch/observer.hpp"

namespace strideguard::python {
namespace {

using detail::InferredCode;
using detail::Origin;
using Places = std::vector<InferredCode::Place>;

/// The code in this LLVM IR, for calls whose values, laid flat, are trusted so.
void construct_code(InferredCode* self, const std::string& text, const Places& places,
                    const std::vector<ir::Trust>& trust, std::int64_t blocks_per_program) {
  const nb::gil_scoped_release others_may_run;
  new (self) InferredCode(ir::summarize(text, {}, blocks_per_program), places, trust);
  if (has_observer()) self->kept_text = text;
}

/// The same from PTX. A field of a struct has no place, and so is not known.
InferredCode code_of_ptx(const std::string& ptx, const std::string& kernel, Places places,
                         const std::vector<std::size_t>& pointers,
                         const std::vector<ir::Trust>& trust) {
  const nb::gil_scoped_release others_may_run;
  std::vector<ir::Field> fields;
  fields.reserve(pointers.size());
  for (const std::size_t position : pointers) fields.push_back({position, 0});
  ir::Summary summary = ir::summarize_ptx(ptx, kernel, fields);
  if (places.size() == summary.arity()) {
    for (const ir::Formal& formal : std::span(summary.parameters).subspan(places.size()))
      places.emplace_back(detail::concat("byte ", formal.field->offset, " of ",
                                         places[formal.field->position].first),
                          std::nullopt);
  }
  InferredCode code(std::move(summary), places, trust);
  if (has_observer()) code.kept_text = ptx;
  return code;
}

/// The worst verdict, and a row for each pointer.
nb::tuple judge_values(const InferredCode& code, const Contract& contract, const nb::list& values,
                       const std::array<std::int64_t, 3>& grid, const detail::Origins* origins) {
  Arguments arguments;
  arguments.add_all(values);
  if (arguments.size() != code.relevant_bits.size() ||
      (origins != nullptr && origins->by_position.size() != arguments.size()))
    throw InvalidArgument("the call has another form");
  const detail::Function function;
  const detail::Verdicts verdicts =
      code.judge_alone({.function = function,
                        .call = arguments.call(contract),
                        .config = {.grid = {grid[0], grid[1], grid[2]}},
                        .device = arguments.likely_device(),
                        .origins = origins},
                       false);
  return nb::make_tuple(to_string(verdicts.worst), to_python(verdicts));
}

using OriginFields =
    std::tuple<Origin::Kind, std::vector<std::size_t>, int, std::int64_t, std::int64_t>;

void construct_origins(detail::Origins* self, const std::vector<OriginFields>& each) {
  new (self) detail::Origins;
  for (const auto& [kind, tensors, axis, scale, if_contiguous] : each)
    self->by_position.push_back({kind, tensors, axis, scale, if_contiguous});
}

}  // namespace

nb::list to_python(const detail::Verdicts& verdicts) {
  nb::list rows;
  for (const detail::PointerVerdict& each : verdicts.pointers) {
    const std::optional<Finding>& finding = each.finding;
    const nb::object shown =
        finding ? nb::object(to_python(std::span(&*finding, 1))[0]) : nb::none();
    rows.append(nb::make_tuple(each.name, to_string(each.verdict), shown, each.is_gathered,
                               each.is_waived));
  }
  return rows;
}

void bind_code(nb::module_& module) {
  using nb::arg;
  nb::enum_<ir::Trust>(module, "Trust")
      .value("NONE", ir::Trust::none)
      .value("LAYOUT", ir::Trust::layout)
      .value("ALL", ir::Trust::all);
  nb::enum_<Origin::Kind>(module, "OriginKind")
      .value("UNKNOWN", Origin::Kind::unknown)
      .value("NO_STRIDE", Origin::Kind::no_stride)
      .value("STRIDE", Origin::Kind::stride)
      .value("FOREIGN_STRIDE", Origin::Kind::foreign_stride)
      .value("SOME_STRIDE", Origin::Kind::some_stride)
      .value("LAYOUT", Origin::Kind::layout);
  nb::class_<detail::Origins>(module, "Origins").def("__init__", construct_origins);
  nb::class_<InferredCode>(module, "Code")
      .def("__init__", construct_code, arg("llvm_ir"), arg("places"), arg("trust"),
           arg("blocks_per_program"))
      .def_static("unreadable", &InferredCode::unreadable)
      .def_static("of_ptx", code_of_ptx)
      .def_prop_ro("read_only", &InferredCode::read_only)
      .def_rw("general", &InferredCode::general)
      .def("judge", judge_values, arg(), arg(), arg(), arg("origins").none() = nb::none())
      .def_prop_ro("launches_in_ranges", &InferredCode::launches_in_ranges)
      .def_ro("serial", &InferredCode::serial)
      .def_prop_ro("blind_spot", [](const InferredCode& self) {
        return self.has_hidden_pointers() ? std::optional(ir::hidden_pointers_text) : std::nullopt;
      });
  module.def("source_name", ir::source_name);
  module.def("can_read_ir", ir::can_read_ir);
}

}  // namespace strideguard::python
