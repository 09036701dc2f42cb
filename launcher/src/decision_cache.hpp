#pragma once

#include <strideguard/detail/decide.hpp>
#include <strideguard/detail/key.hpp>

// The decisions that the process remembers.

namespace strideguard::detail {

inline constexpr std::size_t max_decisions = 16384;

/// Adds all that a decision depends on but its Circumstances: the contract, the code, the grid,
/// each tensor's layout and each scalar that matters. Of addresses it adds only the low bits, and
/// the distance between two tensors that overlap.
void add_launch(Key& key, const Launch& launch, const Code* code);

/// The part of that which is about the arguments. With no `relevant_bits`, every scalar matters.
void add_arguments(Key& key, const Call& call, std::span<const std::uint64_t> relevant_bits);
/// The part about one tensor, with these bits of its address.
void add_tensor(Key& key, const View& view, std::uint64_t address_bits);

std::shared_ptr<const Decision> find_decision(std::string_view key);
void remember_decision(std::string_view key, std::shared_ptr<const Decision> decision);
void forget_decisions();

}  // namespace strideguard::detail
