#include <exception>

#include <strideguard/detail/driver.hpp>
#include <strideguard/dump.hpp>
#include <strideguard/log.hpp>

#include "binding.hpp"

namespace strideguard::python {
namespace {

/// Looked up each time: a static reference would outlive the interpreter.
nb::object error_class(const char* name) {
  return nb::module_::import_("strideguard._errors").attr(name);
}

template <class... Details>
void raise(const char* name, const Error& error, const Details&... details) {
  const nb::object type = error_class(name);
  PyErr_SetObject(type.ptr(), type(error.what(), details...).ptr());
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    raise("Refusal", refusal, to_python(refusal.findings()));
  } catch (const CudaError& error) {
    raise("CudaError", error, error.code());
  } catch (const FormatError& error) {
    raise("InvalidArgument", error);
  } catch (const InvalidArgument& error) {
    raise("InvalidArgument", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

void log_to_python(std::string_view message) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("logging").attr("getLogger")("strideguard").attr("warning")("%s", message);
}

}  // namespace

nb::list to_python(std::span<const Finding> findings) {
  using nb::arg;
  const nb::object type = error_class("Finding");
  nb::list list;
  for (const Finding& finding : findings) {
    list.append(
        type(arg("rule") = to_string(finding.rule), arg("severity") = to_string(finding.severity),
             arg("message") = finding.message, arg("fix") = finding.fix,
             arg("argument") = finding.name, arg("subject") = finding.subject,
             arg("cause") = finding.cause ? nb::cast(to_string(*finding.cause)) : nb::none(),
             arg("repairable") = finding.repairable));
  }
  return list;
}

}  // namespace strideguard::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace strideguard::python;
  // Triton keeps kernels, and so their guards, until after the interpreter has cleaned up.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  strideguard::set_log_handler(log_to_python);
  module.attr("VERSION") = STRIDEGUARD_VERSION;
  module.attr("CUDA_VERSION") = STRIDEGUARD_CUDA_VERSION;
  module.attr("LLVM_VERSION") = STRIDEGUARD_LLVM_VERSION;
  module.attr("NEEDED_DRIVER") = strideguard::detail::needed_driver(STRIDEGUARD_CUDA_VERSION);
  module.def("driver_version", strideguard::detail::driver_version);
  module.def("gpu_problem", strideguard::detail::gpu_problem);
  for (const auto bind : {bind_views,
                          bind_dlpack,
                          bind_torch,
                          bind_arguments,
                          bind_contracts,
                          bind_code,
                          bind_guarded_call,
                          bind_direct_launch,
                          bind_guarded_function,
                          bind_policy,
                          bind_operations,
                          bind_torch_operations,
                          bind_libtorch,
                          bind_testing,
                          bind_journal,
                          bind_extension_function,
                          bind_watch,
                          bind_operators,
                          bind_passed_launches,
                          bind_observer,
                          bind_profile}) {
    bind(module);
  }
}
