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
#include <strideguard/origins.hpp>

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

template <class A>
inline constexpr std::size_t views_held_by = 0;
template <class T, std::size_t Count>
inline constexpr std::size_t views_held_by<Holding<T, Count>> = Count;

/// Fails to compile unless it holds, with a message that names the parameter. A message has to be a
/// literal, so there is one for each position.
template <bool Holds, std::size_t Position>
constexpr void blame_parameter() {
#define STRIDEGUARD_BLAME(n) \
  static_assert(Holds || Position != (n), "the fault is in argument " #n ", counted from 0");
  // clang-format off
#define STRIDEGUARD_BLAME_TEN(t)                                                                  \
  STRIDEGUARD_BLAME(t##0) STRIDEGUARD_BLAME(t##1) STRIDEGUARD_BLAME(t##2) STRIDEGUARD_BLAME(t##3) \
  STRIDEGUARD_BLAME(t##4) STRIDEGUARD_BLAME(t##5) STRIDEGUARD_BLAME(t##6) STRIDEGUARD_BLAME(t##7) \
  STRIDEGUARD_BLAME(t##8) STRIDEGUARD_BLAME(t##9)
  STRIDEGUARD_BLAME_TEN() STRIDEGUARD_BLAME_TEN(1) STRIDEGUARD_BLAME_TEN(2) STRIDEGUARD_BLAME_TEN(3)
  // clang-format on
#undef STRIDEGUARD_BLAME_TEN
#undef STRIDEGUARD_BLAME
}

/// The value that the parameter of type P at a position starts with.
template <class P, bool IsTensor, std::size_t Position, class A>
P initial_value(const A& given) {
  if constexpr (IsTensor) {
    constexpr bool is_view = std::is_same_v<A, View> || std::is_same_v<A, std::optional<View>> ||
                             std::is_null_pointer_v<A> || std::is_same_v<A, std::nullopt_t>;
    blame_parameter<std::is_pointer_v<P> && is_view, Position>();
    static_assert(std::is_pointer_v<P>, "a parameter declared as a tensor must be a pointer");
    static_assert(is_view, "a tensor parameter takes a View: a bare pointer has nothing to check");
    const View* view = view_in(given);
    return static_cast<P>(view != nullptr ? view->data() : nullptr);
  } else if constexpr (std::is_same_v<A, FillIn>) {
    return P{};
  } else {
    constexpr bool fits =
        std::is_convertible_v<const A&, P> || (is_real<P> && std::is_arithmetic_v<A>);
    constexpr bool is_truncated = is_integer<P> && std::is_floating_point_v<A>;
    blame_parameter<fits && !is_truncated, Position>();
    static_assert(!std::is_same_v<A, View>,
                  "this parameter is not a tensor; if it points to an element type of your own, "
                  "specialise sg::dtype_of or declare it in a Kernel");
    static_assert(fits, "an argument does not fit its parameter");
    static_assert(!is_truncated,
                  "a floating-point argument would be truncated; convert it explicitly");
    if constexpr (views_held_by<A> > 0) {
      return given.value;
    } else {
      return static_cast<P>(given);
    }
  }
}

template <class P, bool IsTensor, class A>
Argument describe(const A& given, const P& value) {
  if constexpr (IsTensor || std::is_same_v<A, FillIn>) {
    const View* view = view_in(given);
    return view != nullptr ? Argument(*view) : Argument();
  } else if constexpr (is_integer<P> && is_integer<A>) {
    return Argument(given);
  } else if constexpr (is_integer<P> && std::is_same_v<A, Stride>) {
    return Argument(given.value);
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

/// Notes in a stride's argument which of the others is its tensor.
template <class A>
void note_origin(const A& given, Argument& own, std::span<const Argument> all) {
  if constexpr (std::is_same_v<A, Stride>) {
    for (std::size_t position = all.size(); position-- > 0;) {
      if (all[position].view == nullptr || !given.is_of(*all[position].view)) continue;
      own.stride_of = static_cast<std::int16_t>(position);
      own.axis = static_cast<std::int16_t>(given.axis);
      own.scale = static_cast<std::int16_t>(given.scale);
    }
  }
}

/// The values and descriptions of one call's arguments, of which some hold `Held` views between
/// them. It refers to them, and to itself.
template <class Parameters, std::size_t Held, bool... IsTensor>
class Frame;

template <class... Ps, std::size_t Held, bool... IsTensor>
class Frame<std::tuple<Ps...>, Held, IsTensor...> {
 public:
  template <class... As>
  explicit Frame(const As&... given) : Frame(std::index_sequence_for<Ps...>{}, given...) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  std::span<const Argument> arguments() const { return arguments_; }
  Values values() {
    return {addresses_.data(), addresses_.data(), Held > 0 ? held_.data() : nullptr};
  }

 private:
  template <std::size_t... I, class... As>
  explicit Frame(std::index_sequence<I...>, const As&... given)
      : values_{initial_value<Ps, IsTensor, I>(given)...},
        addresses_{static_cast<void*>(&std::get<I>(values_))...},
        arguments_{describe<Ps, IsTensor>(given, std::get<I>(values_))...} {
    (note_origin(given, arguments_[I], arguments_), ...);
    [[maybe_unused]] std::size_t count = 0;
    (hold(given, count), ...);
  }

  template <class A>
  void hold(const A& given, std::size_t& count) {
    if constexpr (views_held_by<A> > 0) {
      for (const View* view : given.views) held_[count++] = view;
    }
  }

  std::tuple<Ps...> values_;
  std::array<void*, sizeof...(Ps)> addresses_;
  std::array<Argument, sizeof...(Ps)> arguments_;
  std::array<const View*, Held + 1> held_{};
};

}  // namespace detail
}  // namespace strideguard
