#include "call_plan.hpp"
#include "fresh.hpp"
#include "quick_copies.hpp"

// One call of a guarded function: test for fresh tensors, let the launcher decide, and make the
// copies. `source` is the Python side (_functions/source.py).

namespace strideguard::python {
namespace {

nb::object call_as_it_is(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  PyObject* const result = PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

class GuardedFunction {
 public:
  GuardedFunction(Signature& signature, nb::object holds_no_array, bool has_declarations,
                  bool has_to_bind, std::optional<std::string_view> policy)
      : signature_(signature),
        fresh_(std::move(holds_no_array)),
        has_declarations_(has_declarations),
        has_to_bind_(has_to_bind),
        policy_(policy ? std::optional(policy_named(*policy)) : std::nullopt) {}

  nb::object call(nb::handle source, nb::handle function, const nb::tuple& args,
                  const nb::dict& kwargs) {
    if (!has_declarations_ && fresh_.passes(args) && fresh_.passes(kwargs))
      return call_as_it_is(function, args, kwargs);
    if (!has_to_bind_ || (kwargs.empty() && !signature_.has_tuples))
      return call_bound(source, function, args, kwargs);
    const nb::object bound = source.attr("bound")(function, args, kwargs);
    return call_bound(source, bound[0], args, nb::cast<nb::dict>(bound[1]));
  }

  /// The plan alone. A `site` is where the origins of the arguments are to be read.
  nb::object plan(nb::handle source, const nb::tuple& args, const nb::dict& kwargs,
                  std::optional<std::string_view> assumed, nb::handle site) try {
    CallPlan planned(signature_, source, args, kwargs, policy_,
                     assumed ? std::optional(policy_named(*assumed)) : std::nullopt);
    if (!site.is_none()) planned.mend_stale_strides(caller_at(site));
    return planned.to_python();
  } catch (const Refusal& refusal) {
    return source.attr("refuse")(refusal.what(), to_python(refusal.findings()));
  }

 private:
  nb::object call_bound(nb::handle source, nb::handle function, const nb::tuple& args,
                        const nb::dict& kwargs) try {
    CallPlan planned(signature_, source, args, kwargs, policy_);
    if (planned.changes_nothing()) return call_as_it_is(function, args, kwargs);
    if (planned.has_open_arguments()) planned.mend_stale_strides(find_caller(nb::none()));
    if (auto result =
            call_with_quick_copies(signature_, source, planned, function, args, kwargs, spare_))
      return *std::move(result);
    return source.attr("call_with_copies")(function, args, kwargs, planned.to_python());
  } catch (const Refusal& refusal) {
    return source.attr("refuse")(refusal.what(), to_python(refusal.findings()));
  }

  Signature& signature_;
  FreshTest fresh_;
  bool has_declarations_;
  bool has_to_bind_;  ///< Python must first gather other keywords, or make room for tuples.
  std::optional<Policy> policy_;
  SpareBaseline spare_;
};

}  // namespace

void bind_guarded_function(nb::module_& module) {
  using nb::arg;
  nb::class_<GuardedFunction>(module, "GuardedFunction")
      .def(nb::init<Signature&, nb::object, bool, bool, std::optional<std::string_view>>(), arg(),
           arg(), arg(), arg(), arg().none(), nb::keep_alive<1, 2>())
      .def("call", &GuardedFunction::call)
      .def("plan", &GuardedFunction::plan, arg(), arg(), arg(), arg().none(), arg().none());
}

}  // namespace strideguard::python
