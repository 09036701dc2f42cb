#include "judge.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include <unordered_map>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/inference.hpp>

#include "arguments.hpp"
#include "backend.hpp"

namespace strideguard::python {
namespace {

/// Where a parameter of the IR is among a launch's values by name, and then within tuples.
struct Source {
  nb::object name;  ///< None for one that stands for no value, such as a descriptor's size.
  std::vector<std::size_t> path;
};

/// Judges the launches of one compiled kernel, and remembers how they came out.
class Judge {
 public:
  using Place = std::tuple<std::string, nb::object, std::vector<std::size_t>>;

  Judge(const std::string& text, std::vector<Place> places, std::vector<std::int64_t> constants,
        nb::object describe)
      : constants_(std::move(constants)), describe_(std::move(describe)) {
    {
      const nb::gil_scoped_release unlocked;
      summary_ = ir::summarize(text);
    }
    if (places.size() != summary_.parameters.size() || !summary_.threads) {
      throw ir::UnreadableIr("its parameters cannot be matched with the kernel's");
    }
    for (auto& [label, name, path] : places) {
      labels_.push_back(std::move(label));
      sources_.push_back({std::move(name), std::move(path)});
    }
  }

  /// The whole cost of a launch that was seen before, and that nobody need hear of again.
  bool is_settled(nb::handle named, nb::handle grid) try {
    Arguments arguments(describe_);
    const auto found = outcomes_.find(key_of(read(named, grid, arguments)));
    if (found == outcomes_.end() || !found->second.is_settled) return false;
    ++launches_[static_cast<std::size_t>(found->second.judgement.verdict)];
    return true;
  } catch (const std::exception&) {
    return false;  // rule() will say why.
  }

  /// A row for each pointer, and a dict that lasts as long as this outcome is remembered.
  nb::tuple rule(nb::handle named, nb::handle grid) {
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

  void settle(nb::handle named, nb::handle grid) {
    Arguments arguments(describe_);
    outcome_of(read(named, grid, arguments)).is_settled = true;
  }

  nb::tuple plan(nb::handle named, nb::handle grid, const std::vector<std::string>& waived) const {
    Arguments arguments(describe_);
    const ir::Repair repair =
        ir::plan_repair(summary_, read(named, grid, arguments), labels_, waived);
    return nb::make_tuple(std::vector(repair.parameters), repair.clears_constants, repair.obstacle);
  }

  void forget() { outcomes_.clear(); }
  std::array<std::int64_t, 4> launches() const { return launches_; }
  std::size_t remembered() const { return outcomes_.size(); }
  std::optional<std::string_view> blind_spot() const {
    return summary_.has_hidden_pointers ? std::optional(ir::hidden_pointers_text) : std::nullopt;
  }

 private:
  using Key = std::vector<std::int64_t>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      return std::hash<std::string_view>{}(
          {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(key[0])});
    }
  };
  struct Outcome {
    ir::Judgement judgement;
    nb::dict memo{};
    bool is_settled = false;
  };

  static constexpr std::size_t most_outcomes = 4096;

  PyObject* value_at(std::size_t position, nb::handle named) const {
    const Source& source = sources_[position];
    PyObject* value = PyDict_GetItem(named.ptr(), source.name.ptr());
    for (const std::size_t index : source.path) {
      const bool has_it =
          value != nullptr && PyTuple_Check(value) && std::cmp_less(index, PyTuple_GET_SIZE(value));
      value = has_it ? PyTuple_GET_ITEM(value, index) : nullptr;
    }
    return value;
  }

  ir::Launch read(nb::handle named, nb::handle grid, Arguments& arguments) const {
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const ir::Formal& formal = summary_.parameters[i];
      const bool is_pointer = formal.kind == ir::Formal::Kind::pointer;
      PyObject* const value = is_pointer || formal.matters ? value_at(i, named) : nullptr;
      if (value == nullptr || (is_pointer && PyLong_Check(value))) {
        arguments.add_other(Other::opaque);
      } else if (!arguments.add(value)) {
        throw InvalidArgument(detail::concat(detail::printable(labels_[i]), " has no memory"));
      }
    }
    const std::optional<ir::Triple> blocks = sizes_of(grid);
    if (!blocks) throw InvalidArgument("the grid is not one to three integers");
    return {*blocks, {*summary_.threads, 1, 1}, arguments.arguments(), constants_};
  }

  const Key& key_of(const ir::Launch& launch) {
    key_.clear();
    ir::append_key(summary_, launch, key_);
    return key_;
  }

  Outcome& outcome_of(const ir::Launch& launch) {
    if (const auto found = outcomes_.find(key_of(launch)); found != outcomes_.end())
      return found->second;
    Outcome outcome{ir::judge(summary_, launch)};
    if (outcomes_.size() == most_outcomes) outcomes_.clear();
    return outcomes_.emplace(key_of(launch), std::move(outcome)).first->second;
  }

  ir::Summary summary_;
  std::vector<std::string> labels_;
  std::vector<Source> sources_;
  std::vector<std::int64_t> constants_;
  nb::object describe_;
  Key key_;
  std::unordered_map<Key, Outcome, KeyHash> outcomes_;
  std::array<std::int64_t, 4> launches_{};
};

/// JITFunction.run() has the compiled kernel in a variable, and hands it to nothing in time.
nb::object kernel_of_caller() {
  static PyObject* const name = PyUnicode_InternFromString("kernel");
#if PY_VERSION_HEX >= 0x030C0000
  PyFrameObject* const frame = PyEval_GetFrame();
  nb::object kernel = nb::steal(frame == nullptr ? nullptr : PyFrame_GetVar(frame, name));
#else
  PyObject* const variables = PyEval_GetLocals();
  nb::object kernel = nb::borrow(variables == nullptr ? nullptr : PyDict_GetItem(variables, name));
#endif
  if (kernel.is_valid()) return kernel;
  PyErr_Clear();
  return nb::none();
}

struct JudgedGrid {
  nb::object grid;
  nb::object judges;

  nb::object operator()(nb::handle named) const {
    static PyObject* const inspect = PyUnicode_InternFromString("inspect");
    nb::object sizes = PyCallable_Check(grid.ptr()) != 0 ? grid(named) : grid;
    // To whoever else calls it, such as a pruner, it is the grid and no more.
    if (!PyDict_Check(judges.ptr()) || !PyDict_Check(named.ptr())) return sizes;
    const nb::object kernel = kernel_of_caller();
    const nb::object found = nb::borrow(PyDict_GetItem(judges.ptr(), kernel.ptr()));
    const bool has_judge = found.is_valid() && nb::isinstance<Judge>(found);
    if (!has_judge || !nb::inst_ptr<Judge>(found)->is_settled(named, sizes))
      judges.attr(inspect)(kernel, named, sizes);
    return sizes;
  }
};

}  // namespace

nb::object judged_grid(nb::handle grid, nb::handle judges) {
  return nb::cast(JudgedGrid{nb::borrow(grid), nb::borrow(judges)});
}

void bind_judge(nb::module_& module) {
  using nb::arg;
  nb::class_<Judge>(module, "Judge")
      .def(nb::init<const std::string&, std::vector<Judge::Place>, std::vector<std::int64_t>,
                    nb::object>())
      .def("rule", &Judge::rule)
      .def("settle", &Judge::settle)
      .def("forget", &Judge::forget)
      .def("plan", &Judge::plan)
      .def_prop_ro("launches", &Judge::launches)
      .def_prop_ro("remembered", &Judge::remembered)
      .def_prop_ro("blind_spot", &Judge::blind_spot);
  nb::class_<JudgedGrid>(module, "JudgedGrid")
      .def(nb::init<nb::object, nb::object>(), arg().none(), arg())
      .def("__call__", &JudgedGrid::operator());
  module.def("can_read_ir", ir::can_read_ir);
}

}  // namespace strideguard::python
