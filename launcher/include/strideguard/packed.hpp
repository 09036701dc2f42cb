#pragma once

#include <array>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

#include <strideguard/target.hpp>

namespace strideguard {
namespace detail {

template <class Pack, class Signature, class... Inner>
class Packer;

template <class Pack, class Packed, class... Ps, class... Inner>
class Packer<Pack, std::function<Packed(Ps...)>, Inner...> final : public Adapter, public Packing {
 public:
  using Outer = Target<std::remove_cvref_t<Ps>...>;

  Packer(Target<Inner...> kernel, Pack pack)
      : Adapter(kernel.function), kernel_(std::move(kernel)), pack_(std::move(pack)) {}

  void run(const Function& function, Device device, const LaunchConfig& config,
           void** values) const override {
    with_packed(values, [&](void** packed) { Adapter::run(function, device, config, packed); });
  }

  const Packing* packing() const override { return this; }
  const Function& kernel() const override { return kernel_.function; }
  std::size_t arity() const override { return sizeof...(Inner); }
  void pack(void** values, const std::function<void(void**)>& use) const override {
    with_packed(values, use);
  }

 private:
  template <class Use>
  void with_packed(void** values, const Use& use) const {
    std::tuple<Inner...> real = pack_values(values, std::index_sequence_for<Ps...>{});
    auto addresses = std::apply(
        [](Inner&... each) {
          return std::array<void*, sizeof...(Inner)>{static_cast<void*>(&each)...};
        },
        real);
    use(addresses.data());
  }

  template <std::size_t... I>
  Packed pack_values([[maybe_unused]] void** values, std::index_sequence<I...>) const {
    return pack_(*static_cast<std::remove_cvref_t<Ps>*>(values[I])...);
  }

  Target<Inner...> kernel_;
  Pack pack_;
};

}  // namespace detail

/// The way in for a kernel that takes a struct, a table of pointers or a tensor map. The result has
/// the parameters of `pack`, which is called after any repair, and returns the kernel's argument or
/// a std::tuple of them:
///
///   sg::packed(norm, [](const float* x, float* out, std::int64_t pitch) {
///     return Params{x, out, pitch};
///   })
template <class... Inner, class Pack>
auto packed(Target<Inner...> kernel, Pack pack) {
  using Packer = detail::Packer<Pack, decltype(std::function(pack)), Inner...>;
  const auto packer = std::make_shared<const Packer>(std::move(kernel), std::move(pack));
  return typename Packer::Outer(packer->function(), packer);
}

template <class... Inner, class Pack>
auto packed(void (*kernel)(Inner...), Pack pack) {
  return strideguard::packed(Target<Inner...>(kernel), std::move(pack));
}

}  // namespace strideguard
