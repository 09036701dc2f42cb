#include "site.hpp"

#include <utility>

#include "interpreter.hpp"
#include "triton/direct_launch.hpp"
#include "triton/layers.hpp"

namespace strideguard::python {
namespace {

thread_local const Site* starting_site = nullptr;

/// Makes a site the running one for as long as it lives.
class RunningSite {
 public:
  explicit RunningSite(const Site& site) : outer_(std::exchange(starting_site, &site)) {}
  RunningSite(const RunningSite&) = delete;
  RunningSite& operator=(const RunningSite&) = delete;
  ~RunningSite() { starting_site = outer_; }

 private:
  const Site* outer_;
};

}  // namespace

nb::object call_run(nb::handle run, const nb::tuple& args, const nb::dict& kwargs, nb::handle grid,
                    std::pmr::memory_resource* memory) {
  static PyObject* const grid_keyword = PyUnicode_InternFromString("grid");
  static PyObject* const warmup_keyword = PyUnicode_InternFromString("warmup");

  const auto keywords = result_of(PyTuple_New(PyDict_Size(kwargs.ptr()) + 2));
  std::pmr::vector<PyObject*> values(memory);
  values.reserve(1 + args.size() + kwargs.size() + 2);
  values.push_back(nullptr);  // Room for a bound method to put its object.
  for (const nb::handle value : args) values.push_back(value.ptr());
  const auto add = [&](PyObject* keyword, PyObject* value) {
    fill_tuple(keywords, values.size() - 1 - args.size(), keyword);
    values.push_back(value);
  };
  add(grid_keyword, grid.ptr());
  add(warmup_keyword, Py_False);
  for (const auto [keyword, value] : kwargs) add(keyword.ptr(), value.ptr());

  return result_of(PyObject_Vectorcall(
      run.ptr(), &values[1], args.size() | PY_VECTORCALL_ARGUMENTS_OFFSET, keywords.ptr()));
}

nb::object Site::start(const nb::tuple& args, const nb::dict& kwargs, nb::handle blocks,
                       std::pmr::memory_resource* memory) const {
  const RunningSite running(*this);
  const Callable callable(run);
  if (is_run_of_layer(callable)) return run_layers(callable, args, kwargs, blocks);
  if (!DirectLaunch::stands_in_for(callable, kernel))
    return call_run(run, args, kwargs, blocks, memory);
  DirectLaunch direct(signature, kernel, args, kwargs, memory);
  if (nb::object compiled = direct.start(blocks); compiled.is_valid()) return compiled;
  nb::object result = call_run(run, args, kwargs, blocks, memory);
  direct.learn(result);
  return result;
}

nb::object Site::start_through_run(const nb::tuple& args, const nb::dict& kwargs) const {
  const RunningSite running(*this);
  return call_run(run, args, kwargs, grid);
}

const Site* running_site() { return starting_site; }

bool is_running_a_source() { return starting_site != nullptr; }

}  // namespace strideguard::python
