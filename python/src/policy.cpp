#include <nanobind/stl/map.h>

#include <strideguard/detail/text.hpp>
#include <strideguard/launch_config.hpp>
#include <strideguard/stats.hpp>

#include "binding.hpp"

// What policy blocks need, and the counts of what Policy::copy has done.

namespace strideguard::python {
namespace {

/// Launches, copies and bytes, and then the same three under capture.
std::map<std::string, Sizes> counts_by_kernel() {
  std::map<std::string, Sizes> counts;
  for (const auto& [kernel, stats] : copy_stats()) {
    for (const CopyCounts& each : {stats.direct, stats.captured}) {
      counts[kernel].insert(counts[kernel].end(), {each.launches, each.copies, each.bytes});
    }
  }
  return counts;
}

/// Calls mark = before(), then the function, and last after(mark, None), even if the function
/// raised.
nb::object call_between(nb::handle before, nb::handle after, nb::handle function,
                        const nb::args& args, const nb::kwargs& kwargs) {
  const nb::object mark = before();
  const nb::object result = nb::steal(PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()));
  {
    const nb::error_scope keeps_its_error;
    after(mark, nb::none());
  }
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

}  // namespace

Policy policy_named(std::string_view name) {
  if (const std::optional<Policy> policy = parse_policy(name)) return *policy;
  throw InvalidArgument(
      detail::concat("a policy is refuse, copy, warn or off, not ", detail::excerpt(name)));
}

void bind_policy(nb::module_& module) {
  module.def("call_between", call_between);
  module.def("require_policy", [](std::string_view name) { policy_named(name); });
  module.def("note_limit", [] { has_copy_limit = true; });
  module.def("default_policy", [] { return to_string(default_policy()); });
  module.def("copy_stats", counts_by_kernel);
  module.def(
      "count_copies",
      [](const std::string& kernel, bool captured, std::int64_t copies, std::int64_t bytes,
         std::int64_t launches) {
        detail::count_copies(kernel, captured, {launches, copies, bytes});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("launches") = 1);
  module.def("reset_copy_stats", reset_copy_stats);
}

}  // namespace strideguard::python
