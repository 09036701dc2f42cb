#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <strideguard/detail/process_state.hpp>

// A library calls another's functions through a table of addresses that the loader fills in.
// Changing an entry sends that library's calls to a *hook*, and leaves every other library alone.
// So PyTorch's own launches cost no more, and CUPTI stays free for the profiler.

namespace strideguard::python {

/// The paths of the loaded libraries, in the order of their loading. The program's own is empty.
std::vector<std::string> loaded_libraries();

/// The path of the library that an address lies in, or nothing.
std::string library_at(const void* address);

/// Calls `choose` with the name and the address of each function that a library imports. If that
/// gives a hook, it takes the function's place.
void replace_imports(const std::string& library,
                     const std::function<void*(std::string_view name, void* function)>& choose);

/// Hooks for functions of one signature. A hook has to know which function it stands for, so there
/// are `Limit` copies of it. `Hook::call` takes that function, an address in the code that called
/// it, and then the arguments.
template <class Hook, std::size_t Limit, class Signature = typename Hook::Signature>
class Hooks;

template <class Hook, std::size_t Limit, class Result, class... Arguments>
class Hooks<Hook, Limit, Result(Arguments...)> {
 public:
  /// Null if all the copies are taken. A function that is a hook already is given back.
  static void* for_function(void* function) {
    static constexpr auto copies = []<std::size_t... Index>(std::index_sequence<Index...>) {
      return std::array{&copy<Index>...};
    }(std::make_index_sequence<Limit>());
    const std::scoped_lock lock(detail::process_mutex());
    for (std::size_t i = 0; i < Limit; ++i) {
      if (function == reinterpret_cast<void*>(copies[i])) return function;
      if (functions[i] == nullptr) functions[i] = function;
      if (functions[i] == function) return reinterpret_cast<void*>(copies[i]);
    }
    return nullptr;
  }

 private:
  template <std::size_t Index>
  static Result copy(Arguments... arguments) {
    return Hook::call(reinterpret_cast<Result (*)(Arguments...)>(functions[Index]),
                      __builtin_return_address(0), arguments...);
  }

  static constinit inline std::array<void*, Limit> functions{};
};

}  // namespace strideguard::python
