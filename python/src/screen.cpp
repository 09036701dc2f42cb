#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <strideguard/ir/judge.hpp>

#include "arguments.hpp"
#include "backend.hpp"
#include "judged_grid.hpp"

// The whole cost of a valid launch. It binds the call, reads its tensors and validates them.

namespace strideguard::python {
namespace {

/// kernel.run(*args, grid=grid, warmup=False, **kwargs), without the dicts that Python would make.
nb::object call_run(nb::handle kernel, const nb::tuple& args, const nb::dict& kwargs,
                    nb::handle grid) {
  static PyObject* const run = PyUnicode_InternFromString("run");
  static PyObject* const grid_keyword = PyUnicode_InternFromString("grid");
  static PyObject* const warmup_keyword = PyUnicode_InternFromString("warmup");

  const auto keywords = nb::steal(PyTuple_New(PyDict_GET_SIZE(kwargs.ptr()) + 2));
  if (!keywords.is_valid()) throw nb::python_error();
  std::vector<PyObject*> values;
  values.reserve(1 + args.size() + kwargs.size() + 2);
  values.push_back(kernel.ptr());
  for (const nb::handle value : args) values.push_back(value.ptr());
  const std::size_t positional = values.size();
  const auto add = [&](PyObject* keyword, PyObject* value) {
    PyTuple_SET_ITEM(keywords.ptr(), values.size() - positional, Py_NewRef(keyword));
    values.push_back(value);
  };
  add(grid_keyword, grid.ptr());
  add(warmup_keyword, Py_False);
  for (const auto [keyword, value] : kwargs) add(keyword.ptr(), value.ptr());

  PyObject* result = PyObject_VectorcallMethod(run, values.data(), positional, keywords.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// True of a function too, which is left to Triton.
bool fits_any_gpu(nb::handle grid) {
  const auto fits = [](std::int64_t size, std::int64_t most) { return size >= 0 && size <= most; };
  const std::optional<ir::Triple> sizes = sizes_of(grid);
  return !sizes || std::ranges::equal(*sizes, ir::max_blocks, fits);
}

class Screen {
 public:
  Screen(nb::tuple names, nb::tuple defaults, nb::object describe)
      : names_(std::move(names)), defaults_(std::move(defaults)), describe_(std::move(describe)) {}

  nb::object pass(const nb::tuple& args, const nb::dict& kwargs, nb::handle grid,
                  nb::handle block) const {
    Arguments arguments(describe_);
    const Form* form = find(args, kwargs, arguments);
    if (form == nullptr || !is_valid(*form->contract, *form, arguments, grid, block))
      return nb::none();
    return fill_in(*form, arguments, args, kwargs);
  }

  /// kernel.run(...) if the call passes, and otherwise NotImplemented.
  nb::object run_triton(nb::handle kernel, const nb::tuple& args, const nb::dict& kwargs,
                        nb::handle grid, nb::handle judges) const {
    Arguments arguments(describe_);
    const Form* form = find(args, kwargs, arguments);
    if (form == nullptr) return nb::not_implemented();
    // A broadcast input fails if it counts as written. A judge will know whether it is.
    const bool is_judged = form->if_only_read != nullptr;
    const bool is_plain =
        is_judged && detail::passes_fast_check(arguments.call(*form->contract), device(arguments),
                                               slots_for(*form, arguments));
    if (!(is_plain && fits_any_gpu(grid)) &&
        !is_valid(is_judged ? *form->if_only_read : *form->contract, *form, arguments, grid,
                  nb::none())) {
      return nb::not_implemented();
    }
    const nb::object passed = fill_in(*form, arguments, args, kwargs);
    if (passed.is_none()) return nb::not_implemented();
    if (judges.is_none()) return call_run(kernel, nb::borrow<nb::tuple>(passed), kwargs, grid);
    const JudgedGrid judged(grid, judges, arguments, is_judged && !is_plain);
    return call_run(kernel, nb::borrow<nb::tuple>(passed), kwargs, judged.object());
  }

  /// Whether the form is new.
  bool learn(const nb::tuple& args, const nb::dict& kwargs,
             std::shared_ptr<const Contract> contract, std::shared_ptr<const Contract> if_only_read,
             const std::vector<int>& parameters, nb::handle device) {
    Arguments arguments(describe_);
    if (!bind(args, kwargs, arguments) || arguments.size() != parameters.size()) return false;
    if (forms_.size() >= max_forms || forms_.contains(arguments.form())) return false;
    Form form{std::move(contract), std::move(if_only_read), {}};
    const detail::Call call = arguments.call(*form.contract);
    for (std::size_t position = 0; position < call.size(); ++position) {
      if (call.parameters[position].is_derived()) {
        form.derived.push_back({position, parameters[position]});
      }
    }
    device_ = nb::borrow(device);
    return forms_.try_emplace(std::string(arguments.form()), std::move(form)).second;
  }

 private:
  struct Derived {
    std::size_t position;
    int parameter;  ///< Of the Python function, or -1 for a member of a tuple.
  };
  struct Form {
    std::shared_ptr<const Contract> contract;
    std::shared_ptr<const Contract> if_only_read;  ///< Null unless a judge checks the roles.
    std::vector<Derived> derived;
  };

  /// None is ever dropped, since another thread may be using it.
  static constexpr std::size_t max_forms = 1024;

  bool bind(const nb::tuple& args, const nb::dict& kwargs, Arguments& arguments) const {
    const std::size_t given = args.size();
    if (given > names_.size()) return false;
    for (std::size_t index = 0; index < names_.size(); ++index) {
      const auto at = [index](const nb::tuple& tuple) {
        return PyTuple_GET_ITEM(tuple.ptr(), index);
      };
      PyObject* value = index < given ? at(args) : PyDict_GetItem(kwargs.ptr(), at(names_));
      if (!arguments.add(value != nullptr ? value : at(defaults_))) return false;
    }
    return true;
  }

  const Form* find(const nb::tuple& args, const nb::dict& kwargs, Arguments& arguments) const {
    if (!bind(args, kwargs, arguments)) return nullptr;
    const auto found = forms_.find(arguments.form());
    return found == forms_.end() ? nullptr : &found->second;
  }

  static void* const* slots_for(const Form& form, Arguments& arguments) {
    return form.derived.empty() ? nullptr : arguments.slots();
  }

  bool is_valid(const Contract& contract, const Form& form, Arguments& arguments, nb::handle grid,
                nb::handle block) const {
    const Backend backend(device(arguments));
    const LaunchConfig config{.grid = extents_of(grid), .block = extents_of(block)};
    return detail::is_valid({&backend}, arguments.call(contract), config,
                            slots_for(form, arguments));
  }

  Device device(const Arguments& arguments) const {
    if (device_.is_none()) return arguments.likely_device();
    return device_of(nb::cast<int>(PyLong_Check(device_.ptr()) ? device_ : device_()));
  }

  /// Only once it is known that all of them can be, so that a call that fails is left as it came.
  nb::object fill_in(const Form& form, const Arguments& arguments, const nb::tuple& args,
                     const nb::dict& kwargs) const {
    std::vector<std::pair<std::size_t, std::int64_t>> changes;
    for (const auto& [position, parameter] : form.derived) {
      const std::optional<std::int64_t> value = arguments.replaced(*form.contract, position);
      if (value && parameter < 0) return nb::none();
      if (value) changes.emplace_back(parameter, *value);
    }
    if (changes.empty()) return args;
    const nb::list changed(args);
    for (const auto& [index, value] : changes) {
      if (index < args.size()) {
        changed[index] = value;
      } else {
        kwargs[names_[index]] = value;
      }
    }
    return nb::tuple(changed);
  }

  nb::tuple names_;
  nb::tuple defaults_;
  nb::object describe_;
  nb::object device_ = nb::none();
  std::map<std::string, Form, std::less<>> forms_;
};

}  // namespace

void bind_screen(nb::module_& module) {
  using nb::arg;
  nb::class_<Screen>(module, "Screen")
      .def(nb::init<nb::tuple, nb::tuple, nb::object>())
      .def("passed", &Screen::pass, arg(), arg(), arg().none(), arg().none())
      .def("run_triton", &Screen::run_triton, arg(), arg(), arg(), arg().none(), arg().none())
      .def("learn", &Screen::learn, arg(), arg(), arg(), arg().none(), arg(), arg().none());
}

}  // namespace strideguard::python
