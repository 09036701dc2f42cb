#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/detail/foreign_kernel.hpp>

#include "../torch.hpp"
#include "journal.hpp"
#include "passed_launches.hpp"
#include "per_thread.hpp"

// One call of an extension's function, and the tensors that its launches may be of. Those are its
// arguments, the tensors whose address it takes with data_ptr<T>(), and those that it makes with
// empty_like(), t() and the like. The untyped data_ptr() is inline, and so cannot be seen.
//
// Several tensors may start at one address, as `x` and `x[:, 0]` do. The one whose address was
// taken last is meant. If that leaves more than one, the pointer is of no known tensor.

namespace strideguard::python {

/// A launch that was not made.
struct Stop {
  Refusal refusal;
  std::string kernel;
  PythonLine line;
  const Row* row;
  /// If the call is to be made again with copies, this records the launch once it is known whether
  /// they have repaired it.
  std::function<void(bool is_repaired)> settle{};
};

class ExtensionCall final : public detail::TensorsAtHand {
 public:
  /// It is the current call of this thread until it ends.
  explicit ExtensionCall(bool can_be_repeated);
  ExtensionCall(const ExtensionCall&) = delete;
  ExtensionCall& operator=(const ExtensionCall&) = delete;
  ~ExtensionCall();

  /// Outside any call, this is one that has no arguments and never ends.
  static ExtensionCall& current();
  bool is_real() const { return is_real_; }

  /// Each `tensor` is the address of an at::Tensor. An argument and its name outlast the call.
  void add_argument(const void* tensor, std::string_view name);
  void note_address_taken(const void* tensor);
  void note_made(const void* tensor);

  Match at(std::uintptr_t address) override;
  /// Adds all that the views of at() depend on. It returns false if there are too many tensors.
  /// Names are left out, since they matter only to a launch that has a finding to report or waive.
  bool add_to(LaunchKey& key) const;
  /// Forgets what may have been freed before the next launch.
  void end_launch();

  const bool may_repeat = false;
  std::optional<Stop> stop;
  /// The last refusal that an extension's own launcher has thrown.
  struct {
    std::string message;
    std::function<void()> raise;  ///< It makes that Python's error.
  } own_refusal;

 private:
  /// How well a tensor's claim to an address is founded.
  enum class Claim : std::uint8_t { argument, made, earlier, latest };

  struct Known {
    /// It leaves the room for a view untouched, which an aggregate's braces would fill with zeros.
    Known(const void* its_argument, std::string_view its_name, Claim its_claim)
        : argument(its_argument), name(its_name), claim(its_claim) {}

    const void* argument;  ///< Null for a tensor that may be gone, and has only a view.
    std::string_view name;
    Claim claim;
    std::optional<View> view;
  };

  ExtensionCall() : is_real_(false) {}
  friend ExtensionCall& per_thread<ExtensionCall>();

  void add_temporary(const void* tensor, Claim claim);
  void forget_temporaries();
  void read_arguments();
  const Known* argument_at(const void* address) const;

  static constexpr std::size_t usual_count = 12;
  static constexpr std::size_t max_temporaries = 256;

  bool is_real_ = true;
  bool are_arguments_read_ = false;
  ExtensionCall* outer_ = nullptr;
  std::array<std::byte, usual_count * sizeof(Known) + 64> bytes_;
  std::pmr::monotonic_buffer_resource memory_{bytes_.data(), bytes_.size()};
  std::pmr::vector<Known> known_{&memory_};
  std::size_t argument_count_ = 0;
};

}  // namespace strideguard::python
