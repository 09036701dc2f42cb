#pragma once

#include <atomic>
#include <map>

#include "../binding.hpp"
#include "journal.hpp"

// Under --verify and --provoke, Python has an *observer* (_watch/observer.py), which is shown each
// launch before it is made. It may stop the launch, or ask to be called again once it is made.

namespace strideguard::python {

/// The observer, or null. It is never released.
inline constinit std::atomic<PyObject*> observer = nullptr;
inline bool has_observer() { return observer.load(std::memory_order_relaxed) != nullptr; }

/// Whether this thread is making a trial, whose launches are no part of the program's report.
inline thread_local bool is_in_trial = false;

/// Whether there is an observer, and this thread can call it. That is so for the threads that
/// Python knows, unless the observer itself is launching.
bool can_observe();

/// What reads a tensor through the observer. It needs Python's lock.
const detail::ReadTensor* observers_reader();

struct ObservedCode {
  bool is_readable = false;
  std::string_view text{};    ///< Its IR or PTX, or else
  std::string_view file{};    ///< the library that has it, and
  std::string_view symbol{};  ///< its name there.
};

/// The fields of an observer.Launch.
nb::tuple describe_launch(const detail::Launch& launch, const detail::Decision* decision,
                          const ObservedCode& code);
/// The same for a launch with no known tensor.
nb::tuple describe_blind_launch(const std::string& kernel, const std::string& library);

/// The observer's answer: False to stop the launch, or a function to call after it, or None.
nb::object show_launch(const nb::tuple& described, const Row& row);
void call_after_launch(nb::handle answer);

/// Gives a call of an extension's function to the observer, which makes it through `call`.
nb::object observe_call(nb::handle function, nb::handle args, nb::handle kwargs);

}  // namespace strideguard::python
