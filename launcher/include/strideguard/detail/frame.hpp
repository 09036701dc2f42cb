#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/signature.hpp>

// Folds the arguments of a call into plain data.

namespace strideguard {

/// In place of an argument: a stride or size that the launcher is to fill in.
struct FillIn {};
inline constexpr FillIn fill_in;

namespace detail {

template <class P>
constexpr bool could_hold_a_stride() {
  if constexpr (std::is_class_v<P> && Element<P>) {
    const DtypeKind kind = info(*dtype_of<P>).kind;
    return kind != DtypeKind::floating && kind != DtypeKind::complex;
  } else {
    return !std::is_arithmetic_v<P> && !std::is_enum_v<P> && !std::is_empty_v<P>;
  }
}

template <class A>
const View* view_in(const A& given) {
  if constexpr (std::is_same_v<A, View>) {
    return &given;
  } else if constexpr (std::is_same_v<A, std::optional<View>>) {
    return given ? &*given : nullptr;
  } else {
    return nullptr;
  }
}

/// The value that a parameter of type P starts with.
template <class P, bool IsTensor, class A>
P initial_value(const A& given) {
  if constexpr (IsTensor) {
    static_assert(std::is_pointer_v<P>, "a parameter declared as a tensor must be a pointer");
    static_assert(std::is_same_v<A, View> || std::is_same_v<A, std::optional<View>> ||
                      std::is_null_pointer_v<A> || std::is_same_v<A, std::nullopt_t>,
                  "a tensor parameter takes a View: a bare pointer has nothing to check");
    const View* view = view_in(given);
    return static_cast<P>(view != nullptr ? view->data() : nullptr);
  } else if constexpr (std::is_same_v<A, FillIn>) {
    return P{};
  } else {
    static_assert(!std::is_same_v<A, View>,
                  "this parameter is not a tensor; if it points to an element type of your own, "
                  "specialise sg::dtype_of or declare it in a Kernel");
    static_assert(std::is_convertible_v<const A&, P> || (is_real<P> && std::is_arithmetic_v<A>),
                  "an argument does not fit its parameter");
    static_assert(!(is_integer<P> && std::is_floating_point_v<A>),
                  "a floating-point argument would be truncated; convert it explicitly");
    return static_cast<P>(given);
  }
}

template <class P, bool IsTensor, class A>
Argument describe(const A& given, const P& value) {
  if constexpr (IsTensor || std::is_same_v<A, FillIn>) {
    const View* view = view_in(given);
    return view != nullptr ? Argument(*view) : Argument();
  } else if constexpr (is_integer<P> && is_integer<A>) {
    return Argument(given);
  } else if constexpr (is_real<P> && std::is_arithmetic_v<A>) {
    return Argument(static_cast<double>(given));
  } else if constexpr (std::is_arithmetic_v<P>) {
    return Argument(value);
  } else if constexpr (is_real<P> && std::is_constructible_v<float, const P&>) {
    return Argument(static_cast<float>(value));
  } else {
    constexpr bool opaque = could_hold_a_stride<P>() && !std::is_null_pointer_v<A>;
    return Argument(opaque ? Argument::Kind::opaque : Argument::Kind::plain);
  }
}

/// The values and descriptions of one call's arguments. It refers to them, and to itself.
template <class Parameters, bool... IsTensor>
class Frame;

template <class... Ps, bool... IsTensor>
class Frame<std::tuple<Ps...>, IsTensor...> {
 public:
  template <class... As>
  explicit Frame(const As&... given) : Frame(std::index_sequence_for<Ps...>{}, given...) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  std::span<const Argument> arguments() const { return arguments_; }
  Values values() { return {addresses_.data(), addresses_.data()}; }

 private:
  template <std::size_t... I, class... As>
  explicit Frame(std::index_sequence<I...>, const As&... given)
      : values_{initial_value<Ps, IsTensor>(given)...},
        addresses_{static_cast<void*>(&std::get<I>(values_))...},
        arguments_{describe<Ps, IsTensor>(given, std::get<I>(values_))...} {}

  std::tuple<Ps...> values_;
  std::array<void*, sizeof...(Ps)> addresses_;
  std::array<Argument, sizeof...(Ps)> arguments_;
};

}  // namespace detail
}  // namespace strideguard
