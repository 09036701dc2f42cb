#include <dlfcn.h>
#include <link.h>

#include <atomic>

#include <strideguard/detail/interpreter.hpp>

// This is null in a program that has no Python, which is then spared every search.
extern "C" [[gnu::weak]] int Py_IsInitialized();  // NOLINT(readability-identifier-naming)

namespace strideguard::detail {
namespace {

const void* library_of(const void* address) {
  Dl_info place{};
  dladdr(address, &place);
  return place.dli_fbase;
}

void hand_over(const Refusal& refusal, void (*receive)(const RefusalText*)) {
  std::vector<FindingText> findings;
  for (const Finding& each : refusal.findings()) {
    // The names of rules, severities and causes are literals, and so end in a zero.
    // NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
    findings.push_back({to_string(each.rule).data(), to_string(each.severity).data(),
                        each.message.c_str(), each.fix.c_str(), each.name.c_str(),
                        each.subject.c_str(), each.cause ? to_string(*each.cause).data() : "",
                        each.repairable});
    // NOLINTEND(bugprone-suspicious-stringview-data-usage)
  }
  const RefusalText text{refusal.what(), findings.data(), findings.size()};
  receive(&text);
}

}  // namespace

std::uint64_t count_of_loads() {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* library, std::size_t, void* result) {
    *static_cast<std::uint64_t*>(result) = library->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

const Interpreter* interpreter() {
  static constinit std::atomic<const Interpreter*> found = nullptr;
  static constinit std::atomic<std::uint64_t> searched_at = 0;
  if (&Py_IsInitialized == nullptr || found != nullptr) return found;
  const std::uint64_t loads = count_of_loads();
  if (searched_at == loads) return found;
  void* const package = dlopen(interpreter_library, RTLD_LAZY | RTLD_NOLOAD);
  void* const function = package != nullptr ? dlsym(package, interpreter_symbol) : nullptr;
  if (function != nullptr && library_of(function) != library_of(&searched_at))
    found = reinterpret_cast<const Interpreter* (*)()>(function)();
  searched_at = loads;
  return found;
}

bool raise_in_python(const Refusal& refusal) {
  const Interpreter* python = interpreter();
  if (python != nullptr) hand_over(refusal, python->raise_refusal);
  return python != nullptr;
}

void note_in_python(const Refusal& refusal) {
  if (const Interpreter* python = interpreter()) hand_over(refusal, python->note_refusal);
}

}  // namespace strideguard::detail
