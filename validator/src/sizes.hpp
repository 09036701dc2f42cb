#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <strideguard/contract.hpp>

namespace strideguard::detail {

/// The size that each name of a contract's shapes has in one call.
class Sizes {
 public:
  struct Binding {
    std::int64_t size;
    std::size_t position;  ///< Of the argument that gave it.
  };

  Sizes() {}  // NOLINT(modernize-use-equals-default): `bound_` spares clearing the array.

  const Binding* find(int slot) const {
    if (slot < Contract::max_shape_names) return (bound_ >> slot & 1) != 0 ? &few_[slot] : nullptr;
    return slot < std::ssize(many_) && many_[slot] ? &*many_[slot] : nullptr;
  }

  /// The first size that a name is given stands.
  void offer(int slot, Binding binding) {
    if (find(slot) != nullptr) return;
    if (slot < Contract::max_shape_names) {
      few_[slot] = binding;
      bound_ |= std::uint64_t{1} << slot;
    } else {
      if (slot >= std::ssize(many_)) many_.resize(slot + 1);
      many_[slot] = binding;
    }
  }

 private:
  std::uint64_t bound_ = 0;
  std::array<Binding, Contract::max_shape_names> few_;
  std::vector<std::optional<Binding>> many_;  // Each member of a list has names of its own.
};

}  // namespace strideguard::detail
