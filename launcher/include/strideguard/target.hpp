#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <strideguard/detail/backend.hpp>

namespace strideguard {

/// A function with parameters Ps, and the backend that runs it.
template <class... Ps>
struct Target {
  /// A __global__ function.
  Target(void (*kernel)(Ps...))
      : function{&detail::cuda_backend(), reinterpret_cast<const void*>(kernel)} {}
  explicit Target(detail::Function erased, std::shared_ptr<const void> keeps_alive = nullptr)
      : function(erased), owner(std::move(keeps_alive)) {}

  detail::Function function;
  std::shared_ptr<const void> owner;  ///< Of a function that was loaded or wrapped at run time.
};

namespace detail {

template <class... Ps, std::size_t... I>
void call_with(void (*function)(Ps...), [[maybe_unused]] void** values, std::index_sequence<I...>) {
  function(*static_cast<Ps*>(values[I])...);
}

template <class... Ps>
void call_host_function(const void* address, void** values) {
  call_with(reinterpret_cast<void (*)(Ps...)>(const_cast<void*>(address)), values,
            std::index_sequence_for<Ps...>{});
}

}  // namespace detail

/// An ordinary function on host memory, called once for each launch whose grid is not empty. It has
/// to be asked for, because a __global__ function has the same C++ type and would do nothing here.
/// `name` appears in messages and counters, and must outlive the result.
template <class... Ps>
Target<Ps...> host(void (*function)(Ps...), std::string_view name = {}) {
  return Target<Ps...>({&detail::host_backend(), reinterpret_cast<const void*>(function),
                        &detail::call_host_function<Ps...>, name});
}

}  // namespace strideguard
