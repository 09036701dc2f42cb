#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/detail/list_frame.hpp>
#include <strideguard/target.hpp>

namespace strideguard {
namespace detail {

/// The declared parameters, completed from the signature, then the signature's remaining ones.
Contract make_contract(const std::string& kernel, std::vector<Parameter> declared,
                       std::span<const Parameter> signature);
/// The same for a contract that the compiler has not matched to the signature.
Contract make_contract(const Contract& declared, std::span<const Parameter> signature);

/// Throws InvalidArgument if a GPU would be handed a list, whose span points to host memory.
void require_lists_packed(const Contract& contract, const Function& function);

/// Throws InvalidArgument if `fill_in` was passed for what is no stride or size.
void require_fillable(const Call& call);

}  // namespace detail

template <class Signature, class... Declarations>
class Kernel;

/// A kernel with a declared contract:
///
///   const sg::Kernel scale{"scale", scale_rows, sg::inout("x").rows(), sg::stride_of("x", -2),
///                          sg::size_of("x", -1), sg::scalar("factor")};
///   scale[{.grid = rows, .block = 256}](x, 2.0F);
///
/// Declarations follow the parameters in order; any left over are read from the signature. A call
/// leaves out every stride and size, to have them filled in, or gives them all, each as a value to
/// be checked or as `fill_in`.
///
/// A parameter `std::span<T* const>` takes a list of views, and a `std::span<const Integer>` can be
/// declared as the strides or sizes of such a list.
template <class... Ps, class... Declarations>
class Kernel<Target<Ps...>, Declarations...> {
 public:
  /// Throws InvalidArgument if the declarations contradict each other or the signature.
  Kernel(const std::string& name, Target<Ps...> target, const Declarations&... declarations)
      : target_(std::move(target)),
        contract_(detail::make_contract(name, {Parameter(declarations)...}, signature())) {
    detail::require_lists_packed(contract_, target_.function);
  }

  /// With a contract made at run time, as read_contract() gives. Calls have every argument.
  Kernel(Target<Ps...> target, const Contract& contract)
    requires(sizeof...(Declarations) == 0)
      : target_(std::move(target)), contract_(detail::make_contract(contract, signature())) {
    detail::require_lists_packed(contract_, target_.function);
  }

  /// A kernel with its configuration, waiting for arguments. It refers to the kernel.
  class Configured {
   public:
    Configured(const Kernel& kernel, const LaunchConfig& config)
        : kernel_(kernel), config_(config) {}

    /// Launches. Throws a Refusal if the policy refuses, and CudaError if CUDA does.
    template <class... As>
    void operator()(const As&... arguments) const {
      const auto launch = [this](const detail::Call& call, detail::Values values) {
        detail::launch(kernel_.function(), call, config_, values);
      };
      kernel_.with_call(launch, std::index_sequence_for<Ps...>{}, arguments...);
    }

    /// The findings of that launch, whatever the policy. Nothing is launched or refused.
    template <class... As>
    [[nodiscard]] std::vector<Finding> check(const As&... arguments) const {
      const auto findings = [this](const detail::Call& call, detail::Values values) {
        return detail::check(kernel_.function(), call, config_, values);
      };
      return kernel_.with_call(findings, std::index_sequence_for<Ps...>{}, arguments...);
    }

   private:
    const Kernel& kernel_;
    LaunchConfig config_;
  };

  [[nodiscard]] Configured operator[](const LaunchConfig& config) const { return {*this, config}; }

  const Contract& contract() const { return contract_; }

 private:
  using Takes = detail::Takes;

  static constexpr std::size_t arity = sizeof...(Ps);
  static_assert(sizeof...(Declarations) <= arity, "there are more declarations than parameters");

  static constexpr std::array<bool, arity> is_derived{
      std::is_same_v<Declarations, DerivedDeclaration>...};
  static constexpr std::array<bool, arity> declared_tensor{
      std::is_same_v<Declarations, TensorDeclaration>...};
  static constexpr bool has_spans = (detail::is_span<Ps> || ...);

  static constexpr std::size_t derived_before(std::size_t position) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < position; ++i) count += is_derived[i] ? 1 : 0;
    return count;
  }

  template <class P>
  static constexpr Takes takes(std::size_t position) {
    const bool is_tensor = std::cmp_less(position, sizeof...(Declarations))
                               ? declared_tensor[position]
                               : detail::is_tensor_pointer<detail::Member<P>>;
    if (is_tensor) return detail::is_span<P> ? Takes::tensor_list : Takes::tensor;
    return detail::is_span<P> && is_derived[position] ? Takes::derived_list : Takes::value;
  }

  /// The caller's argument for parameter I.
  template <std::size_t I, class... As>
  static decltype(auto) argument_for(const As&... arguments) {
    if constexpr (sizeof...(As) == arity) {
      return std::get<I>(std::tie(arguments...));
    } else if constexpr (is_derived[I]) {
      return FillIn{};
    } else {
      return std::get<I - derived_before(I)>(std::tie(arguments...));
    }
  }

  /// Returns use(call, values).
  template <class Use, std::size_t... I, class... As>
  auto with_call(const Use& use, std::index_sequence<I...>, const As&... arguments) const {
    static_assert(sizeof...(As) == arity || sizeof...(As) == arity - derived_before(arity),
                  "pass one argument for each parameter, with all strides and sizes or with none");
    static_assert(((!is_derived[I] || detail::is_integer<detail::Member<Ps>>) && ...),
                  "a parameter declared as a stride or size must be an integer");
    constexpr bool any_fill_in = (std::is_same_v<As, FillIn> || ...);
    const auto use_frame = [&use](const Contract& contract, auto& frame) {
      const detail::Call call(contract, frame.arguments());
      if (any_fill_in) detail::require_fillable(call);
      return use(call, frame.values());
    };
    if constexpr (has_spans) {
      detail::ListFrame<std::tuple<Ps...>, takes<Ps>(I)...> frame(argument_for<I>(arguments...)...);
      return use_frame(*detail::contract_of_length(contract_, frame.length()), frame);
    } else {
      detail::Frame<std::tuple<Ps...>, (detail::views_held_by<As> + ... + 0),
                    (takes<Ps>(I) == Takes::tensor)...>
      frame(argument_for<I>(arguments...)...);
      return use_frame(contract_, frame);
    }
  }

  static std::span<const Parameter> signature() {
    return detail::Signature<Ps...>::get().parameters();
  }

  detail::Function function() const {
    detail::Function named = target_.function;
    named.name = contract_.kernel();
    return named;
  }

  Target<Ps...> target_;
  Contract contract_;
};

template <class... Ps, class... Declarations>
Kernel(std::string, Target<Ps...>, Declarations...) -> Kernel<Target<Ps...>, Declarations...>;
template <class... Ps, class... Declarations>
Kernel(std::string, void (*)(Ps...), Declarations...) -> Kernel<Target<Ps...>, Declarations...>;
template <class... Ps>
Kernel(Target<Ps...>, Contract) -> Kernel<Target<Ps...>>;
template <class... Ps>
Kernel(void (*)(Ps...), Contract) -> Kernel<Target<Ps...>>;

}  // namespace strideguard
