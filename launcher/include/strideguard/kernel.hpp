#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/detail/signature.hpp>
#include <strideguard/target.hpp>

namespace strideguard {
namespace detail {

/// The declared parameters, completed from the signature, then the signature's remaining ones.
Contract make_contract(std::string kernel, std::vector<Parameter> declared,
                       std::span<const Parameter> signature);

}  // namespace detail

template <class Signature, class... Declarations>
class Kernel;

/// A kernel with a declared contract:
///
///   const sg::Kernel scale{"scale", scale_rows, sg::inout("x").shape("rows",
///   "cols").unit_stride(),
///                          sg::stride_of("x", 0), sg::size_of("x", 1), sg::scalar("factor")};
///   scale[{.grid = rows, .block = 256}](x, 2.0F);
///
/// Declarations follow the parameters in order; any left over are read from the signature. A call
/// leaves out every stride and size, to have them filled in, or gives them all, to have them
/// checked.
template <class... Ps, class... Declarations>
class Kernel<Target<Ps...>, Declarations...> {
 public:
  /// Throws InvalidArgument if the declarations contradict each other or the signature.
  Kernel(std::string name, Target<Ps...> target, const Declarations&... declarations)
      : function_(target.function),
        contract_(detail::make_contract(std::move(name), {Parameter(declarations)...},
                                        detail::signature<Ps...>())) {}

  /// A kernel with its configuration, waiting for arguments. It refers to the kernel.
  class Configured {
   public:
    Configured(const Kernel& kernel, const LaunchConfig& config)
        : kernel_(kernel), config_(config) {}

    /// Launches. Throws a Refusal if the policy refuses, and CudaError if CUDA does.
    template <class... As>
    void operator()(const As&... arguments) const {
      auto frame = make_frame(std::index_sequence_for<Ps...>{}, arguments...);
      detail::launch(kernel_.function(), {kernel_.contract_.parameters(), frame.arguments()},
                     config_, frame.values());
    }

    /// The findings of that launch, whatever the policy. Nothing is launched or refused.
    template <class... As>
    [[nodiscard]] std::vector<Finding> check(const As&... arguments) const {
      const auto frame = make_frame(std::index_sequence_for<Ps...>{}, arguments...);
      return detail::check(kernel_.function(), {kernel_.contract_.parameters(), frame.arguments()},
                           config_);
    }

   private:
    const Kernel& kernel_;
    LaunchConfig config_;
  };

  [[nodiscard]] Configured operator[](const LaunchConfig& config) const { return {*this, config}; }

  const Contract& contract() const { return contract_; }

 private:
  static constexpr std::size_t arity = sizeof...(Ps);
  static_assert(sizeof...(Declarations) <= arity, "there are more declarations than parameters");

  static constexpr std::array<bool, arity> is_derived{
      std::is_same_v<Declarations, DerivedDeclaration>...};
  static constexpr std::array<bool, arity> declared_tensor{
      std::is_same_v<Declarations, TensorDeclaration>...};

  static constexpr std::size_t derived_before(std::size_t position) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < position; ++i) count += is_derived[i] ? 1 : 0;
    return count;
  }

  /// The caller's argument for parameter I.
  template <std::size_t I, class... As>
  static decltype(auto) argument_for(const As&... arguments) {
    if constexpr (sizeof...(As) == arity) {
      return std::get<I>(std::tie(arguments...));
    } else if constexpr (is_derived[I]) {
      return detail::Omitted{};
    } else {
      return std::get<I - derived_before(I)>(std::tie(arguments...));
    }
  }

  template <std::size_t... I, class... As>
  static auto make_frame(std::index_sequence<I...>, const As&... arguments) {
    static_assert(sizeof...(As) == arity || sizeof...(As) == arity - derived_before(arity),
                  "pass one argument for each parameter, with all strides and sizes or with none");
    static_assert(((!is_derived[I] || detail::is_integer<Ps>) && ...),
                  "a parameter declared as a stride or size must be an integer");
    using Frame = detail::Frame<std::tuple<Ps...>,
                                (I < sizeof...(Declarations) ? declared_tensor[I]
                                                             : detail::is_tensor_pointer<Ps>)...>;
    return Frame(argument_for<I>(arguments...)...);
  }

  detail::Function function() const {
    return {function_.backend, function_.address, function_.call, contract_.kernel()};
  }

  detail::Function function_;
  Contract contract_;
};

template <class... Ps, class... Declarations>
Kernel(std::string, Target<Ps...>, Declarations...) -> Kernel<Target<Ps...>, Declarations...>;
template <class... Ps, class... Declarations>
Kernel(std::string, void (*)(Ps...), Declarations...) -> Kernel<Target<Ps...>, Declarations...>;

}  // namespace strideguard
