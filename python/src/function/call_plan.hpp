#pragma once

#include "../signature.hpp"

// What is to be done about one call of a guarded function. The launcher decides that, as it does
// for a launch, and _functions/staging.py or quick_copies.hpp then makes the copies.

namespace strideguard::python {

/// What may become of a copy's values. The numbers are those of staging.Writes.
enum class Writes : std::uint8_t {
  none,     ///< The tensor is declared to be only read.
  changes,  ///< The elements that differ from a baseline are written back.
  all,
};

Writes writes_of(const Parameter& parameter);

class CallPlan final : private detail::Backend {
 public:
  /// `own_policy` is the guard's. With `assumed`, that policy holds, and nothing is logged or
  /// thrown.
  CallPlan(Signature& signature, nb::handle source, const nb::tuple& args, const nb::dict& kwargs,
           std::optional<Policy> own_policy, std::optional<Policy> assumed = {});

  /// Whether some integer is not declared, and so may come from a layout.
  bool has_open_arguments() const;
  /// Replaces each stride that the caller has asked of a tensor which is now copied. Throws a
  /// Refusal if it has worked out some other argument from such a layout. Returns whether every
  /// call from that site with the same layouts and integers would get the same.
  bool mend_stale_strides(const Caller& caller);

  bool changes_nothing() const { return stages().empty() && integers_.empty() && odd_.empty(); }
  /// Whether it has nothing but stages, and integers that are whole arguments.
  bool is_simple() const;
  bool has_findings() const { return decision_ != nullptr; }

  const Form& form() const { return *form_; }
  const detail::Call& call() const { return launch_.call; }
  std::span<const detail::Stage> stages() const;
  /// The position and the new value of each stride or size that is filled in or replaced.
  std::span<const std::pair<std::size_t, std::int64_t>> integers() const { return integers_; }

  /// The fields of a staging.Plan.
  nb::tuple to_python() const;

 private:
  Device device() const override { return launch_.device; }
  void run(const detail::Function&, Device, const LaunchConfig&, void**) const override {}
  std::string name_of(const detail::Function&) const override { return "function"; }
  const detail::Wording& wording() const override;
  void complete(LaunchConfig& config) const override;
  SourceLine caller(const LaunchConfig&) const override;

  const detail::Stage* stage_of(std::size_t position) const;
  bool is_open(std::size_t position) const;
  void find_odd_unit_strides();

  Signature& signature_;
  nb::handle source_;
  const nb::tuple& args_;
  const nb::dict& kwargs_;
  std::optional<Policy> own_policy_;
  std::optional<Policy> assumed_;
  Arguments arguments_;
  std::shared_ptr<const Form> form_;
  detail::Function function_;
  detail::Launch launch_;
  std::shared_ptr<const detail::Decision> decision_;
  std::vector<std::pair<std::size_t, std::int64_t>> integers_;
  std::vector<std::size_t> odd_;  ///< The tensors that need only the usual strides, and no copy.
  mutable nb::object file_;
};

}  // namespace strideguard::python
