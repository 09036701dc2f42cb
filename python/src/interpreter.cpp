#include "interpreter.hpp"

#include <map>

#include <strideguard/detail/interpreter.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/stats.hpp>

#include "binding.hpp"
#include "watch/extension_call.hpp"

namespace strideguard::python {
namespace {

using Settings = std::pair<std::optional<std::string>, std::optional<std::int64_t>>;

/// The result of a function of the package's, or an empty one.
template <class Result, class Convert, class... Arguments>
Result ask(const char* module, const char* function, Convert convert,
           const Arguments&... arguments) {
  if (!nb::is_alive() || Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr)
    return {};
  const nb::gil_scoped_acquire lock;
  const nb::error_scope keeps_its_error;
  try {
    return convert(nb::module_::import_(module).attr(function)(arguments...));
  } catch (nb::python_error& error) {
    // A signal's handler may raise in any Python code, and the caller has no way to pass that on.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    return {};
  }
}

Settings python_settings() {
  return ask<Settings>("strideguard._guard.policy", "current",
                       [](nb::handle given) { return nb::cast<Settings>(given); });
}

/// A refusal that has been copied out of another library's memory.
struct OwnedRefusal {
  explicit OwnedRefusal(const detail::RefusalText& text) : message(text.message) {
    for (const detail::FindingText& each : std::span(text.findings, text.count)) {
      findings.push_back({{each.rule, each.severity, each.message, each.fix, each.argument,
                           each.subject, each.cause},
                          each.repairable});
    }
  }

  std::string kernel() const { return message.substr(0, message.find(": ")); }

  void raise() const try {
    const nb::module_ errors = nb::module_::import_("strideguard._errors");
    nb::list all;
    for (const auto& [texts, repairable] : findings) {
      const auto& [rule, severity, text, fix, argument, subject, cause] = texts;
      all.append(errors.attr("Finding")(rule, severity, text, fix, argument, subject,
                                        cause.empty() ? nb::none() : nb::cast(cause), repairable));
    }
    const nb::object refusal = errors.attr("Refusal")(message, all);
    const auto [file, line] = python_line();
    refusal.attr("kernel") = kernel();
    refusal.attr("filename") = nb::steal(PyUnicode_DecodeFSDefault(file.c_str()));
    refusal.attr("lineno") = line;
    PyErr_SetObject(refusal.type().ptr(), refusal.ptr());
  } catch (nb::python_error& error) {
    error.restore();
  }

  std::string message;
  std::vector<std::pair<std::array<std::string, 7>, bool>> findings;
};

/// Puts a refusal into the report, so that it fails the run even if the program catches it.
void report(const std::string& kernel, const detail::RefusalText& refusal) {
  static constinit detail::ProcessState<std::map<std::string, Row>> rows;
  if (!rows->contains(kernel)) {
    const Row made(kernel, {}, "");  // It takes the lock that `rows` holds during a call.
    rows->try_emplace(kernel, made);
  }
  const Row row = rows->at(kernel);
  row.record_refusal(refusal, python_line(), [&](const char* argument) {
    const auto is_true = [](nb::handle given) { return nb::cast<bool>(given); };
    return ask<bool>("strideguard._watch.state", "is_waived", is_true, detail::printable(kernel),
                     detail::printable(argument));
  });
}

constexpr detail::Interpreter for_extensions{
    .settings =
        [](int* policy, std::int64_t* max_copy_bytes) {
          const auto [name, limit] = python_settings();
          *policy = name ? static_cast<int>(policy_named(*name)) : -1;
          *max_copy_bytes = limit.value_or(-1);
        },
    .count_copies =
        [](const char* kernel, bool captured, std::int64_t launches, std::int64_t copies,
           std::int64_t bytes) {
          detail::count_copies(kernel, captured, {launches, copies, bytes});
        },
    .note_refusal =
        [](const detail::RefusalText* text) {
          if (!has_journal()) return;
          const OwnedRefusal refusal(*text);
          report(refusal.kernel(), *text);
          ExtensionCall::current().own_refusal = {refusal.message, [refusal] { refusal.raise(); }};
        },
    .raise_refusal = [](const detail::RefusalText* text) { OwnedRefusal(*text).raise(); }};

}  // namespace

std::optional<Policy> python_policy() {
  const std::optional<std::string> name = python_settings().first;
  return name ? std::optional(policy_named(*name)) : std::nullopt;
}

PythonLine python_line() {
  return ask<PythonLine>("strideguard._guard.caller", "callers_line", [](nb::handle given) {
    const auto file = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(given[0].ptr()));
    if (!file.is_valid()) throw nb::python_error();
    return PythonLine{file.c_str(), nb::cast<int>(given[1])};
  });
}

}  // namespace strideguard::python

extern "C" [[gnu::visibility("default")]] const strideguard::detail::Interpreter*
strideguard_interpreter_1() {
  return &strideguard::python::for_extensions;
}
