#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/origin.hpp>

// What becomes of a launch, whichever source it comes from. decide() reads metadata only, and says
// whether to run, refuse or repair it. execute() then does so.

namespace strideguard::detail {

/// The origin of each argument of the calls from one place.
struct Origins {
  std::vector<Origin> by_position;
  std::uint64_t serial = next_serial();
};

/// A strided tensor of the caller's, of which the launching function passes a copy of its own.
struct Original {
  std::size_t position;  ///< Of the copy, among the arguments.
  View view;
  std::string name;  ///< That of the function's parameter.
  std::string function;
  bool is_wanted;        ///< If not, the function may be using its copy as scratch.
  std::string obstacle;  ///< Why a write-back after this launch would not be enough, if so.
};

/// Gives the bytes of a view's whole byte range, or none if they cannot be had. It may wait.
using ReadTensor = std::function<std::vector<std::byte>(const View&)>;

/// A launch as its source describes it. Backend::complete() may add to the config.
struct Launch {
  const Function& function;
  Call call;
  LaunchConfig config;
  Device device;
  bool may_copy = true;              ///< False once it is too late for the arguments to change.
  const Origins* origins = nullptr;  ///< If null, they are all unknown.
  bool has_hooks =
      false;  ///< Other code gets the tensors before the kernel does, and may write them.
  /// It is the call of a function, which gets whole tensors and asks them for their strides. So no
  /// copy makes a stride stale. Its source makes the copies, and keeps aliases together.
  bool is_whole_call = false;
  const ReadTensor* read = nullptr;  ///< If it is set, the judge may read the indices in a tensor.
  std::span<const Original> originals{};
};

/// What a kernel's code says of one of its pointers.
struct PointerVerdict {
  std::string name;
  Verdict verdict = Verdict::safe;
  std::optional<Finding> finding{};  ///< Unless it is safe.
  bool is_gathered = false;          ///< Some offset uses a loaded value.
  bool is_waived = false;
  std::optional<std::size_t> position{};  ///< Of its argument.
  bool is_read = true;
  bool is_written = true;
};

/// What a launch may do with one tensor. Without code to go by, that is anything.
struct Use {
  std::optional<ByteRange> bytes{};  ///< From the pointer, if they are known.
  bool has_stores = true;
  bool has_atomics = true;
  bool is_waived = false;
};

struct Verdicts {
  Verdict worst = Verdict::undecided;
  std::vector<PointerVerdict> pointers{};
  std::vector<Use> uses{};         ///< For each argument, if they were asked for.
  bool depends_on_values = false;  ///< They hold only for what the tensors have in them now.
};

/// Why the copies that a call needs must not be made.
struct Obstacle {
  std::size_t position;
  std::string reason;           ///< Empty if the call's other findings say it.
  std::string advice;           ///< What to declare instead, if anything would help.
  bool stops_any_copy = false;  ///< It would stop a copy that was made sooner, too.
};

/// One staging buffer.
struct Stage {
  void move_to(std::uintptr_t address);
  std::int64_t bytes_moved() const {
    return (copy_in ? copy.bytes() : 0) + (write_back ? original.bytes() : 0);
  }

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

/// A decision serves every launch that differs only in its addresses, unless it has a lost write.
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
  bool is_repaired = false;  ///< By these stages or write-backs, or by new integers alone.
  std::vector<Stage> stages;
  /// For the copies that the launching function has made. Only their changes are written back.
  std::vector<Stage> write_backs;
  std::vector<Integer> integers;

  std::vector<Finding> findings;  ///< The errors. In a refusal they say whether a copy would help.
  std::size_t contract_errors = 0;  ///< How many of the first of those are no verdicts.
  std::size_t lost_writes = 0;      ///< How many of the last are writes that an original misses.
  /// The errors that are no verdicts, and that a waiver lets through. Each has the name of the
  /// tensor that is waived.
  std::vector<Finding> waived;
  Verdicts verdicts;
  Circumstances circumstances;  ///< Only if there are findings.
  std::vector<Remark> remarks;
  mutable std::atomic<bool> is_logged = false;
  /// For a source that keeps a report: a number for the line that it was last reported at, or 0.
  mutable std::atomic<std::size_t> reported_at = 0;
};

/// A kernel's code, for calls of one form. inferred.hpp has the judge behind it, which a program
/// that only declares contracts does not link.
class Code {
 public:
  virtual ~Code() = default;
  virtual Verdicts judge(const Launch& launch, bool with_uses) const = 0;
  /// The launch contract: the call's parameters, with a layout for each tensor that has to be
  /// copied because of these findings, and with the role of each stride that a copy changes.
  virtual std::vector<Parameter> contract_for(const Launch& launch,
                                              std::span<const Finding> findings) const = 0;
  /// The values that a contiguous tensor would give to strides which were taken from a tensor that
  /// is no argument, as when a function asks for `x.stride(0)` and then passes `x.clone()`.
  virtual std::vector<Decision::Integer> stale_strides(const Launch& launch) const = 0;
  /// Why the launch is not proved to be right with the `repaired` arguments, if it is not.
  virtual std::optional<Obstacle> obstacle_to(const Launch& launch,
                                              std::span<const Argument> repaired) const = 0;

  /// The kernel's arguments as `stride-audit --args` takes them, given a word for each of the
  /// call's.
  virtual std::string arguments_text(std::span<const std::string> words) const = 0;

  /// For each argument, the bits of its address or value that a verdict may depend on.
  std::vector<std::uint64_t> relevant_bits;
  std::uint64_t serial = next_serial();
};

/// True proves that the launch meets its contract, and stores its strides and sizes in `values`.
bool takes_fast_path(const Launch& launch, void** values);

/// Null if the launch has no code to be judged by and is valid. Its strides and sizes are then in
/// `values`, and nothing has been allocated.
std::shared_ptr<const Decision> decide(Launch& launch, void* const* values);

inline void store_integers(std::span<const Decision::Integer> integers, Values values) {
  for (const auto& [position, value, bytes] : integers)
    std::memcpy(values.by_argument[position], &value, bytes);  // Its low bytes come first.
}

/// Throws the Refusal, or else logs what is to be done about the findings.
void announce(const Launch& launch, const Decision& decision);

/// Throws the Refusal, or else stages, runs and writes back. Returns false if the backend did not
/// accept the copies.
bool execute(const Launch& launch, const Decision& decision, Values values);

/// What `stride-audit` needs to judge a launch again, by the names of its options.
std::map<std::string, std::string> audit_options(const Launch& launch);

/// All that is found in a launch that has code, with the notes, whatever the policy.
std::vector<Finding> findings_of(const Launch& launch);

/// The ways in which a launch breaks its contract or the limits of its device. Given `values`, it
/// stores the strides and sizes there.
std::vector<Finding> launch_errors(const Launch& launch, void* const* values);

}  // namespace strideguard::detail
