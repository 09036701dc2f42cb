#include <algorithm>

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

bool has_known_alignments(const CallPlan& plan) {
  return std::ranges::all_of(plan.call().parameters, CallDescription::knows_alignment,
                             &Parameter::align);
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
    const FunctionCall call{signature_, source, function, args, kwargs};
    // A plan is kept only while nothing but the guard itself has a say in the policy.
    std::optional<CallDescription> description;
    std::optional<std::string_view> key;
    if (has_copied_ && policy_ == Policy::copy && !has_copy_limit)
      key = description.emplace(args, kwargs, fresh_).key();
    if (const std::shared_ptr<const QuickPlan> known = key ? plans_.find(*key) : nullptr) {
      if (auto result = call_with_quick_copies(call, known, spares_)) return *std::move(result);
    }

    CallPlan planned(signature_, source, args, kwargs, policy_);
    has_copied_ = !planned.stages().empty();
    if (planned.changes_nothing()) return call_as_it_is(function, args, kwargs);
    const bool lasts =
        !planned.has_open_arguments() || planned.mend_stale_strides(find_caller(nb::none()));
    if (const std::shared_ptr<QuickPlan> quick = quick_plan_of(signature_, planned, args, kwargs)) {
      if (key && lasts && has_known_alignments(planned)) {
        quick->keywords = result_of(PyDict_Keys(kwargs.ptr()));
        plans_.keep(*key, quick);
      }
      if (auto result = call_with_quick_copies(call, quick, spares_)) return *std::move(result);
    }
    return source.attr("call_with_copies")(function, args, kwargs, planned.to_python());
  } catch (const Refusal& refusal) {
    return source.attr("refuse")(refusal.what(), to_python(refusal.findings()));
  }

  Signature& signature_;
  FreshTest fresh_;
  bool has_declarations_;
  bool has_to_bind_;  ///< Python must first gather other keywords, or make room for tuples.
  std::optional<Policy> policy_;
  /// The latest call that needed a plan made copies, so the next is worth looking up.
  bool has_copied_ = false;
  detail::Cache<const QuickPlan, 64> plans_;
  SpareBaselines spares_;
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
