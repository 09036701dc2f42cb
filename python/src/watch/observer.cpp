#include "observer.hpp"

#include <nanobind/stl/map.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::python {
namespace {

thread_local bool is_observer_running = false;

template <class... Arguments>
nb::object call_unobserved(nb::handle function, Arguments&&... arguments) {
  struct Running {
    bool before = std::exchange(is_observer_running, true);
    ~Running() { is_observer_running = before; }
  };
  const Running running;
  return function(std::forward<Arguments>(arguments)...);
}

nb::object of_observer(const char* name) { return nb::handle(observer.load()).attr(name); }

nb::list tensors_of(const detail::Launch& launch, const detail::Decision* decision) {
  nb::list tensors;
  for (std::size_t position = 0; position < launch.call.size(); ++position) {
    const View* view = launch.call.tensor(position);
    if (view == nullptr) continue;
    detail::PointerVerdict pointer{.name = ""};
    if (decision != nullptr) {
      const auto& all = decision->verdicts.pointers;
      const auto found = std::ranges::find(all, position, &detail::PointerVerdict::position);
      if (found != all.end()) pointer = *found;
    }
    tensors.append(nb::make_tuple(launch.call.name(position), HeldView{*view}, pointer.is_read,
                                  pointer.is_written, pointer.is_gathered));
  }
  return tensors;
}

/// For each error: its argument, rule and message, and whether a thread is known to commit it.
nb::list errors_of(const detail::Decision* decision) {
  nb::list errors;
  if (decision == nullptr) return errors;
  for (const Finding& finding : decision->findings) {
    const auto is_witnessed = [&](const detail::PointerVerdict& each) {
      return each.verdict == Verdict::wrong && each.position == finding.argument;
    };
    errors.append(nb::make_tuple(finding.name, to_string(finding.rule), finding.message,
                                 std::ranges::any_of(decision->verdicts.pointers, is_witnessed)));
  }
  return errors;
}

}  // namespace

bool can_observe() {
  return has_observer() && !is_observer_running && nb::is_alive() && Py_IsInitialized() != 0 &&
         PyGILState_GetThisThreadState() != nullptr;
}

const detail::ReadTensor* observers_reader() {
  static const detail::ReadTensor read = [](const View& view) {
    const ByteRange range = view.byte_range();
    const HeldView whole{View(reinterpret_cast<void*>(view.address() + range.begin), Dtype::uint8,
                              {range.size()}, {1}, view.device())};
    const auto bytes = nb::cast<nb::bytes>(call_unobserved(of_observer("read"), whole));
    const auto* first = static_cast<const std::byte*>(bytes.data());
    return std::vector<std::byte>(first, first + bytes.size());
  };
  return &read;
}

nb::tuple describe_launch(const detail::Launch& launch, const detail::Decision* decision,
                          const ObservedCode& code) {
  const auto is_finite = [](const Argument& each) {
    return each.kind != Argument::Kind::real || std::isfinite(each.real());
  };
  const bool wants_code = nb::cast<bool>(of_observer("dumps"));
  std::map<std::string, std::string> options;
  if (wants_code) {
    options = detail::audit_options(launch);
    if (!code.symbol.empty()) options["symbol"] = code.symbol;
  }
  return nb::make_tuple(launch.function.name, nb::bytes(code.file.data(), code.file.size()),
                        tensors_of(launch, decision), errors_of(decision), code.is_readable,
                        std::ranges::all_of(launch.call.arguments, is_finite), options,
                        wants_code ? code.text : "");
}

nb::tuple describe_blind_launch(const std::string& kernel, const std::string& library) {
  return nb::make_tuple(kernel, nb::bytes(library.c_str()), nb::list(), nb::list(), false, true,
                        nb::dict(), "");
}

nb::object show_launch(const nb::tuple& described, const Row& row) {
  return call_unobserved(of_observer("before_launch"), described,
                         nb::cast(row, nb::rv_policy::copy));
}

void call_after_launch(nb::handle answer) {
  if (PyCallable_Check(answer.ptr()) != 0) call_unobserved(answer);
}

nb::object observe_call(nb::handle function, nb::handle args, nb::handle kwargs) {
  return of_observer("call_extension")(function, args, kwargs);
}

void bind_observer(nb::module_& module) {
  module.def("set_observer", [](nb::object given) { observer = given.release().ptr(); });
  module.def("set_in_trial", [](bool is_on) { return std::exchange(is_in_trial, is_on); });
  module.def("is_in_trial", [] { return is_in_trial; });
}

}  // namespace strideguard::python
