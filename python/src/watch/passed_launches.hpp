#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include <strideguard/detail/key.hpp>
#include <strideguard/ir/judge.hpp>

#include "../torch.hpp"
#include "journal.hpp"

// The launches of a kernel that have *passed*, which means that they had no finding. A launch that
// is like one of them is only counted. Most launches are, and a program's other work leaves the
// processor's caches cold between them. So they are recognised with little code and no View,
// and that code is marked `hot`, which makes the linker put it on the same few pages.

namespace strideguard::python {

/// All that the verdict on a launch depends on. Of addresses it has only the low bits, and the
/// distance between two tensors whose storages meet.
class LaunchKey {
 public:
  static constexpr std::size_t max_tensors = 32;

  template <class... Words>
  void add(Words... words) {
    key_.add(words...);
  }

  /// Each returns false if the launch has too many tensors.
  bool add_tensor(const TorchTensor& tensor);
  bool add_tensor(const View& view);

  /// Adds which of the tensors so far start at this address.
  void add_pointer(std::uintptr_t address);

  /// Once everything is added.
  std::string_view bytes() { return key_.bytes(); }

 private:
  struct Place {
    std::uintptr_t address;
    std::uintptr_t storage_begin;
    std::uintptr_t storage_end;
  };

  bool add_place(std::uintptr_t address, const Storage& storage);

  std::size_t count_ = 0;
  std::array<Place, max_tensors> places_;
  detail::Key key_;
};

inline bool LaunchKey::add_tensor(const TorchTensor& tensor) {
  const DLTensor& described = tensor.described;
  key_.add(described.ndim << 3 | int{tensor.is_neg} << 2 | int{tensor.is_conj} << 1 | 1,
           std::bit_cast<std::uint32_t>(described.dtype),
           std::bit_cast<std::uint64_t>(described.device));
  for (int axis = 0; axis < described.ndim; ++axis)
    key_.add(described.shape[axis], described.strides[axis]);
  return add_place(tensor.address(), tensor.storage());
}

inline bool LaunchKey::add_tensor(const View& view) {
  key_.add(view.rank() << 3 | int{view.is_neg()} << 2 | int{view.is_conj()} << 1, view.dtype(),
           number_of(view.device()));
  for (int axis = 0; axis < view.rank(); ++axis) key_.add(view.shape()[axis], view.strides()[axis]);
  return view.storage() && add_place(view.address(), *view.storage());
}

inline bool LaunchKey::add_place(std::uintptr_t address, const Storage& storage) {
  if (count_ == max_tensors) return false;
  const auto begin = reinterpret_cast<std::uintptr_t>(storage.begin);
  const Place place{address, begin, begin + storage.bytes};
  for (std::size_t i = 0; i < count_; ++i) {
    if (places_[i].storage_begin < place.storage_end && begin < places_[i].storage_end)
      key_.add(~i, address - places_[i].address);  // Inverted, it is unlike the word below.
  }
  key_.add(address % ir::known_alignment, address - begin, storage.bytes);
  places_[count_++] = place;
  return true;
}

inline void LaunchKey::add_pointer(std::uintptr_t address) {
  std::uint64_t found = address == 0 ? std::uint64_t{1} << max_tensors : 0;
  for (std::size_t i = 0; i < count_; ++i)
    found |= std::uint64_t{places_[i].address == address} << i;
  key_.add(found);
}

/// How each was counted, by its key.
using PassedLaunches = detail::Cache<const Tally, 1024>;

}  // namespace strideguard::python
