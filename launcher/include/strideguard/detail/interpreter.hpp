#pragma once

#include <cstddef>
#include <cstdint>

#include <strideguard/finding.hpp>

// The link between an extension that has the launcher compiled in, and the Python package in the
// same process. It lets the extension obey sg.policy(), show in sg.stats() and raise sg.Refusal.
//
// The two may come from different releases and compilers, so they share only the C structs below.
// A change to those needs a new number in `interpreter_symbol`.

namespace strideguard::detail {

/// A Finding. Its cause is empty if it has none.
struct FindingText {
  const char* rule;
  const char* severity;
  const char* message;
  const char* fix;
  const char* argument;
  const char* subject;
  const char* cause;
  bool repairable;
};

struct RefusalText {
  const char* message;
  const FindingText* findings;
  std::size_t count;
};

/// What the Python package offers. Any thread may call these, with or without Python's lock.
struct Interpreter {
  /// Stores the Policy and the limit on a copy that hold on this thread, or -1 for either.
  void (*settings)(int* policy, std::int64_t* max_copy_bytes);
  void (*count_copies)(const char* kernel, bool captured, std::int64_t launches,
                       std::int64_t copies, std::int64_t bytes);
  /// Tells of a refusal that is about to be thrown.
  void (*note_refusal)(const RefusalText* refusal);
  /// Sets Python's error. The caller holds Python's lock.
  void (*raise_refusal)(const RefusalText* refusal);
};

/// The soname of the package's native module, and its function that returns an Interpreter.
inline constexpr const char* interpreter_library = "libstrideguard_python.so";
inline constexpr const char* interpreter_symbol = "strideguard_interpreter_1";

/// How many libraries the process has ever loaded.
std::uint64_t count_of_loads();

/// Null unless the package is loaded, and the caller is no part of it.
const Interpreter* interpreter();

/// Makes a refusal Python's error. It returns false if the package is not loaded.
bool raise_in_python(const Refusal& refusal);
void note_in_python(const Refusal& refusal);

}  // namespace strideguard::detail
