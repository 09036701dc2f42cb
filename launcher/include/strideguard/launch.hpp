#pragma once

#include <tuple>
#include <vector>

#include <strideguard/detail/frame.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/launch_config.hpp>
#include <strideguard/target.hpp>

// Launching a kernel whose signature is its contract: `const T*` is a contiguous input of dtype T,
// and `T*` a contiguous tensor that is also written. Kernel, in kernel.hpp, can say more.

namespace strideguard {
namespace detail {

template <class... Ps>
struct Undeclared {
  template <class... As>
  static auto frame(const As&... arguments) {
    static_assert(sizeof...(As) == sizeof...(Ps), "pass one argument for each parameter");
    static_assert(!(is_span<Ps> || ...) && !(std::is_same_v<As, FillIn> || ...),
                  "lists, and strides that are filled in, need a Kernel");
    return Frame<std::tuple<Ps...>, (views_held_by<As> + ... + 0), is_tensor_pointer<Ps>...>(
        arguments...);
  }

  static Call call(std::span<const Argument> arguments) {
    const Signature<Ps...>& signature = Signature<Ps...>::get();
    return {signature.parameters(), arguments, signature.fast_check()};
  }
};

}  // namespace detail

/// In place of kernel<<<grid, block, shared_bytes, stream>>>(arguments...), with a View for each
/// tensor. Throws a Refusal if the policy refuses, and CudaError if CUDA does.
template <class... Ps, class... As>
void launch(const Target<Ps...>& target, const LaunchConfig& config, const As&... arguments) {
  auto frame = detail::Undeclared<Ps...>::frame(arguments...);
  const detail::Call call = detail::Undeclared<Ps...>::call(frame.arguments());
  if constexpr (((!detail::is_tensor_pointer<Ps> && detail::could_hold_a_stride<Ps>()) || ...))
    detail::note_unchecked(target.function, call, config);
  detail::launch(target.function, call, config, frame.values());
}

template <class... Ps, class... As>
void launch(void (*kernel)(Ps...), const LaunchConfig& config, const As&... arguments) {
  strideguard::launch(Target<Ps...>(kernel), config, arguments...);
}

/// The findings of that launch, whatever the policy. Nothing is launched or refused.
template <class... Ps, class... As>
[[nodiscard]] std::vector<Finding> check(const Target<Ps...>& target, const LaunchConfig& config,
                                         const As&... arguments) {
  auto frame = detail::Undeclared<Ps...>::frame(arguments...);
  return detail::check(target.function, detail::Undeclared<Ps...>::call(frame.arguments()), config,
                       frame.values());
}

template <class... Ps, class... As>
[[nodiscard]] std::vector<Finding> check(void (*kernel)(Ps...), const LaunchConfig& config,
                                         const As&... arguments) {
  return strideguard::check(Target<Ps...>(kernel), config, arguments...);
}

}  // namespace strideguard
