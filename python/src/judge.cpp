#include "judge.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/inference.hpp>

#include "backend.hpp"

namespace strideguard::python {

Judge::Judge(const std::string& text, std::vector<Place> places,
             std::vector<std::int64_t> constants, nb::object describe)
    : places_(std::move(places)),
      constants_(std::move(constants)),
      describe_(std::move(describe)),
      borrowed_(places_.size()) {
  {
    const nb::gil_scoped_release unlocked;
    summary_ = ir::summarize(text);
  }
  if (places_.size() != summary_.parameters.size() || !summary_.threads) {
    throw ir::UnreadableIr("its parameters cannot be matched with the kernel's");
  }
  for (const Place& place : places_) labels_.push_back(std::get<std::string>(place));
  if (!summary_.has_hidden_pointers) roles_ = ir::infer_roles(summary_, labels_);
}

/// Null for a parameter that no judgement depends on, or that stands for no value.
PyObject* Judge::value_at(std::size_t position, nb::handle named) const {
  const ir::Formal& formal = summary_.parameters[position];
  if (formal.kind != ir::Formal::Kind::pointer && !formal.matters) return nullptr;
  const auto& [label, name, path] = places_[position];
  PyObject* value = PyDict_GetItem(named.ptr(), name.ptr());
  for (const std::size_t index : path) {
    const bool has_it =
        value != nullptr && PyTuple_Check(value) && std::cmp_less(index, PyTuple_GET_SIZE(value));
    value = has_it ? PyTuple_GET_ITEM(value, index) : nullptr;
  }
  return value;
}

/// As read(), for the usual launch, with no call of Python and no second look at a tensor.
bool Judge::borrow(nb::handle named, const Arguments& screened) {
  for (std::size_t i = 0; i < places_.size(); ++i) {
    PyObject* const value = value_at(i, named);
    std::int64_t integer = 0;
    if (value == nullptr) {
      borrowed_[i] = Argument(Argument::Kind::opaque);
    } else if (summary_.parameters[i].kind == ir::Formal::Kind::pointer) {
      const View* view = screened.view_of(value);
      if (view == nullptr) return false;
      borrowed_[i] = *view;
    } else if (PyBool_Check(value)) {
      borrowed_[i] = value == Py_True;
    } else if (PyLong_CheckExact(value) && nb::try_cast(nb::handle(value), integer)) {
      borrowed_[i] = integer;
    } else {
      return false;
    }
  }
  return true;
}

ir::Launch Judge::read(nb::handle named, nb::handle grid, Arguments& arguments) const {
  for (std::size_t i = 0; i < places_.size(); ++i) {
    PyObject* const value = value_at(i, named);
    if (value == nullptr ||
        (summary_.parameters[i].kind == ir::Formal::Kind::pointer && PyLong_Check(value))) {
      arguments.add_other(Other::opaque);
    } else if (!arguments.add(value)) {
      throw InvalidArgument(detail::concat(detail::printable(labels_[i]), " has no memory"));
    }
  }
  return launch_of(grid, arguments.arguments());
}

ir::Launch Judge::launch_of(nb::handle grid, std::span<const Argument> arguments) const {
  const std::optional<ir::Triple> blocks = sizes_of(grid);
  if (!blocks) throw InvalidArgument("the grid is not one to three integers");
  return {*blocks, {*summary_.threads, 1, 1}, arguments, constants_};
}

std::size_t Judge::KeyHash::operator()(const Key& key) const {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(key[0])});
}

const Judge::Key& Judge::key_of(const ir::Launch& launch) {
  key_.clear();
  ir::append_key(summary_, launch, key_);
  return key_;
}

Judge::Outcome& Judge::outcome_of(const ir::Launch& launch) {
  if (const auto found = outcomes_.find(key_of(launch)); found != outcomes_.end())
    return found->second;
  Outcome outcome{ir::judge(summary_, launch)};
  if (outcomes_.size() == max_outcomes) forget();
  return outcomes_.emplace(key_of(launch), std::move(outcome)).first->second;
}

void Judge::forget() {
  latest_ = nullptr;
  outcomes_.clear();
}

bool Judge::counts_as_settled(const ir::Launch& launch) {
  // Most kernels are launched alike many times in a row.
  const Key& key = key_of(launch);
  if (latest_ == nullptr || latest_->first != key) {
    const auto found = outcomes_.find(key);
    if (found == outcomes_.end()) return false;
    latest_ = &*found;
  }
  const Outcome& outcome = latest_->second;
  if (outcome.is_settled) ++launches_[static_cast<std::size_t>(outcome.judgement.verdict)];
  return outcome.is_settled;
}

bool Judge::is_settled(nb::handle named, nb::handle grid, const Arguments* screened) try {
  if (screened != nullptr && borrow(named, *screened))
    return counts_as_settled(launch_of(grid, borrowed_));
  Arguments arguments(describe_);
  const ir::Launch launch = read(named, grid, arguments);
  // Unless it was screened, nothing else has looked for overlap, which no key can tell.
  return (screened != nullptr || errors_of(launch.arguments, arguments).empty()) &&
         counts_as_settled(launch);
} catch (const std::exception&) {
  return false;  // rule() will say why.
}

std::vector<Finding> Judge::errors_of(std::span<const Argument> launched,
                                      const Arguments& all) const {
  return roles_ ? detail::find_errors({*roles_, launched}, all.likely_device())
                : std::vector<Finding>{};
}

bool Judge::suits_roles(nb::handle named, const Arguments& screened) {
  return roles_ && borrow(named, screened) && errors_of(borrowed_, screened).empty();
}

nb::list Judge::other_errors(nb::handle named, nb::handle grid) const {
  Arguments arguments(describe_);
  const ir::Launch launch = read(named, grid, arguments);
  return to_python(errors_of(launch.arguments, arguments));
}

nb::tuple Judge::rule(nb::handle named, nb::handle grid) {
  Arguments arguments(describe_);
  const ir::Launch launch = read(named, grid, arguments);
  const Outcome outcome = outcome_of(launch);  // A copy, since Python may switch threads below.
  ++launches_[static_cast<std::size_t>(outcome.judgement.verdict)];
  nb::list rows;
  for (const ir::Ruling& ruling : outcome.judgement.rulings) {
    const std::string& label = labels_[ruling.argument];
    nb::object finding = nb::none();
    if (ruling.verdict != ir::Verdict::safe) {
      finding =
          to_python(std::array{ir::to_finding(ruling, launch, label, ir::Addresses::real)})[0];
    }
    rows.append(nb::make_tuple(label, to_string(ruling.verdict), finding,
                               summary_.parameters[ruling.argument].is_gathered));
  }
  return nb::make_tuple(rows, outcome.memo);
}

void Judge::settle(nb::handle named, nb::handle grid) {
  Arguments arguments(describe_);
  outcome_of(read(named, grid, arguments)).is_settled = true;
}

nb::tuple Judge::plan(nb::handle named, nb::handle grid,
                      const std::vector<std::string>& waived) const {
  Arguments arguments(describe_);
  ir::Repair repair = ir::plan_repair(summary_, read(named, grid, arguments), labels_, waived);
  return nb::make_tuple(std::move(repair.parameters), repair.clears_constants, repair.obstacle);
}

std::optional<std::string_view> Judge::blind_spot() const {
  return summary_.has_hidden_pointers ? std::optional(ir::hidden_pointers_text) : std::nullopt;
}

void bind_judge(nb::module_& module) {
  nb::class_<Judge>(module, "Judge")
      .def(nb::init<const std::string&, std::vector<Judge::Place>, std::vector<std::int64_t>,
                    nb::object>())
      .def("rule", &Judge::rule)
      .def("other_errors", &Judge::other_errors)
      .def("settle", &Judge::settle)
      .def("forget", &Judge::forget)
      .def("plan", &Judge::plan)
      .def_prop_ro("launches", &Judge::launches)
      .def_prop_ro("remembered", &Judge::remembered)
      .def_prop_ro("blind_spot", &Judge::blind_spot);
  module.def("can_read_ir", ir::can_read_ir);
}

}  // namespace strideguard::python
