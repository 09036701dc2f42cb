#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/detail/backend.hpp>

// What becomes of a launch, whichever source it comes from. decide() reads metadata only, and says
// whether to run, refuse or repair it. execute() then does so.

namespace strideguard::detail {

/// A launch as its source describes it. Backend::complete() may add to the config.
struct Launch {
  const Function& function;
  Call call;
  LaunchConfig config;
  Device device;
  bool may_copy = true;  ///< False once it is too late for the arguments to change.
};

/// What a kernel's code says of one of its pointers.
struct PointerVerdict {
  std::string name;
  Verdict verdict = Verdict::safe;
  std::optional<Finding> finding{};  ///< Unless it is safe.
  bool is_gathered = false;          ///< Some offset uses a loaded value.
  bool is_waived = false;
};

struct Verdicts {
  Verdict worst = Verdict::undecided;
  std::vector<PointerVerdict> pointers{};
};

/// A call's parameters, made so strict that the code is right for a launch that meets them.
struct LaunchContract {
  std::vector<Parameter> parameters{};
  std::string obstacle{};  ///< Why there is no such contract, if there is none.
};

/// A kernel's code, for calls of one form. inferred.hpp has the judge behind it, which a program
/// that only declares contracts does not link.
class Code {
 public:
  virtual ~Code() = default;
  virtual Verdicts judge(std::span<const Argument> arguments, const Extents& grid) const = 0;
  virtual LaunchContract contract_for(const Call& call, const Extents& grid) const = 0;

  /// For each argument, the bits of its address or value that a verdict may depend on.
  std::vector<std::uint64_t> relevant_bits;
  std::uint64_t serial = next_serial();
};

/// One staging buffer.
struct Stage {
  void move_to(std::uintptr_t address);

  std::vector<std::size_t> positions{};  ///< Several if the same view was passed more than once.
  View original;                         ///< Expanded, where the copy is.
  View copy;  ///< Until it is allocated, at an address that stands in for the real one.
  std::int64_t align = 1;
  std::int64_t bytes = 0;  ///< To allocate, with the padding of the last row.
  bool copy_in = false;
  bool write_back = false;
  /// Whether write-back stores only the elements whose bits the kernel changed, so that it erases
  /// nothing that other work has stored meanwhile. It takes a second buffer, and needs the same
  /// dtype on both sides. Without both `copy_in` and `write_back` it has no effect.
  bool only_changes = false;
};

/// All that the fate of a launch with findings depends on, besides the launch itself.
struct Circumstances {
  Policy policy = Policy::refuse;
  std::optional<std::int64_t> max_copy_bytes{};
  bool is_capturing = false;
  bool is_capture_safe = true;  ///< Of the allocator.
  bool may_copy = true;

  bool operator==(const Circumstances&) const = default;
};

/// A decision serves every launch that differs only in its addresses.
struct Decision {
  /// A stride or size to hand the kernel.
  struct Integer {
    std::size_t position;
    std::int64_t value;
    std::int64_t bytes;
  };
  /// A line for the log: "launch repaired", " by copying 4 KiB", and the cause.
  struct Remark {
    std::string_view event;
    std::string detail;
    Finding finding;
  };

  bool is_refused = false;
  std::vector<Stage> stages;  ///< Some, if the launch is repaired.
  std::vector<Integer> integers;

  std::vector<Finding> findings;  ///< The errors. In a refusal they say whether a copy would help.
  std::size_t contract_errors = 0;  ///< How many of the first of those are no verdicts.
  Verdicts verdicts;
  Circumstances circumstances;  ///< Only if there are findings.
  std::vector<Remark> remarks;
  mutable std::atomic<bool> is_logged = false;
  mutable std::atomic<bool> is_reported = false;  ///< For a source that keeps a report.
};

/// True proves that the launch meets its contract, and stores its strides and sizes in `values`.
bool takes_fast_path(const Launch& launch, void** values);

/// Null if the launch has no code to be judged by and is valid. Its strides and sizes are then in
/// `values`, and nothing has been allocated.
std::shared_ptr<const Decision> decide(Launch& launch, void* const* values);

/// Throws the Refusal, or else stages, runs and writes back. Returns false if the backend did not
/// accept the copies.
bool execute(const Launch& launch, const Decision& decision, Values values);

/// The ways in which a launch breaks its contract or the limits of its device. Given `values`, it
/// stores the strides and sizes there.
std::vector<Finding> launch_errors(const Launch& launch, void* const* values);

}  // namespace strideguard::detail
