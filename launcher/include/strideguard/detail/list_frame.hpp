#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/detail/frame.hpp>

// A Frame for kernels that take lists: one argument for each member.

namespace strideguard::detail {

enum class Takes : std::uint8_t { value, tensor, tensor_list, derived_list };

/// Throws InvalidArgument unless `length` is that of the lists before.
void agree_on_length(std::optional<std::size_t>& so_far, std::size_t length);

/// contract.with_lists_of(length), which is remembered.
std::shared_ptr<const Contract> contract_of_length(const Contract& contract, std::size_t length);

template <class Parameters, Takes... Kinds>
class ListFrame;

template <class... Ps, Takes... Kinds>
class ListFrame<std::tuple<Ps...>, Kinds...> {
 public:
  template <class... As>
  explicit ListFrame(const As&... given) : ListFrame(std::index_sequence_for<Ps...>{}, given...) {}
  ListFrame(const ListFrame&) = delete;
  ListFrame& operator=(const ListFrame&) = delete;

  std::size_t length() const { return length_.value_or(0); }
  std::span<const Argument> arguments() const { return arguments_; }
  Values values() { return {by_argument_.data(), by_parameter_.data()}; }

 private:
  static constexpr bool is_list(Takes kind) {
    return kind == Takes::tensor_list || kind == Takes::derived_list;
  }

  template <std::size_t... I, class... As>
  explicit ListFrame(std::index_sequence<I...>, const As&... given)
      : values_{start<Ps, Kinds, I>(given)...},
        by_parameter_{static_cast<void*>(&std::get<I>(values_))...} {
    (add<Kinds, I>(std::get<I>(values_), std::get<I>(members_), given), ...);
  }

  template <class P, Takes Kind, std::size_t Position, class A>
  P start(const A& given) {
    if constexpr (!is_list(Kind)) {
      return initial_value<P, Kind == Takes::tensor, Position>(given);
    } else {
      if constexpr (!std::is_same_v<A, FillIn>) {
        static_assert(std::ranges::contiguous_range<A>,
                      "a list parameter takes a vector, array or span");
        agree_on_length(length_, std::ranges::size(given));
      }
      return P{};
    }
  }

  template <Takes Kind, std::size_t Position, class P, class A>
  void add(P& value, std::vector<Member<P>>& members, const A& given) {
    constexpr bool is_tensor = Kind == Takes::tensor || Kind == Takes::tensor_list;
    if constexpr (!is_list(Kind)) {
      arguments_.push_back(describe<P, is_tensor>(given, value));
      by_argument_.push_back(static_cast<void*>(&value));
    } else {
      members.resize(length());
      value = members;
      for (std::size_t i = 0; i < members.size(); ++i) {
        members[i] = initial_value<Member<P>, is_tensor, Position>(member(given, i));
        arguments_.push_back(describe<Member<P>, is_tensor>(member(given, i), members[i]));
        by_argument_.push_back(static_cast<void*>(&members[i]));
      }
    }
  }

  static const FillIn& member(const FillIn&, std::size_t) { return strideguard::fill_in; }
  template <class List>
  static const auto& member(const List& list, std::size_t i) {
    return std::ranges::data(list)[i];
  }

  std::optional<std::size_t> length_;
  std::tuple<Ps...> values_;
  std::tuple<std::vector<Member<Ps>>...> members_;
  std::array<void*, sizeof...(Ps)> by_parameter_;
  std::vector<void*> by_argument_;
  std::vector<Argument> arguments_;
};

}  // namespace strideguard::detail
