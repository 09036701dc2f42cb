#pragma once

#include <utility>

#include <strideguard/detail/round_trip.hpp>

#include "call_plan.hpp"
#include "fresh.hpp"

// A *quick plan* is a CallPlan of the usual kind, with its copies planned too. Its tensors are
// PyTorch's plain ones, which are whole arguments and overlap no others. It serves every call that
// has the same key, so a call that comes again needs no CallPlan.

namespace strideguard::python {

struct QuickPlan {
  struct Copy {
    int parameter;  ///< Of the Python function.
    nb::object name;
    Writes writes;
    View model;            ///< The copy, at no real address.
    bool repeats;          ///< It may be written, though several of its indices reach one element.
    bool has_own_storage;  ///< No other argument is a view of its storage.
    detail::RoundTrip trip;
  };

  Device device = Device::host();
  std::vector<Copy> copies{};
  std::vector<std::pair<int, nb::object>> integers{};  ///< The new values of some parameters.
  nb::object keywords{};  ///< Those of the call. They are held, since a key has their addresses.
};

/// Null if the plan is not of the usual kind.
std::shared_ptr<QuickPlan> quick_plan_of(const Signature& signature, const CallPlan& plan,
                                         const nb::tuple& args, const nb::dict& kwargs);

/// All that a guard's own policy and declarations leave open about a call's plan.
class CallDescription {
 public:
  CallDescription(const nb::tuple& args, const nb::dict& kwargs, FreshTest& types);

  /// Nothing if the call has an argument that only Python can describe, or tensors that share
  /// memory.
  std::optional<std::string_view> key();

  /// Whether a key tells enough of an address to say if it has this alignment.
  static bool knows_alignment(std::int64_t align) {
    return std::cmp_less_equal(align, fresh_alignment);
  }

 private:
  bool add(nb::handle value);
  bool add_tensor(nb::handle value);

  static constexpr std::size_t max_tensors = 16;

  FreshTest& types_;
  detail::Key key_;
  std::array<std::pair<std::uintptr_t, std::uintptr_t>, max_tensors> storages_;
  std::size_t tensors_ = 0;
  bool has_integers_ = false;
  bool is_described_ = true;
};

}  // namespace strideguard::python
