#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <strideguard/detail/decide.hpp>
#include <strideguard/detail/key.hpp>
#include <strideguard/ir/size_range.hpp>

// The size ranges for which one kernel's verdicts are proved, and the choice of when to try
// for another. A launch inside such a range needs no judgement of its own.

namespace strideguard::detail {

class ProvedRanges {
 public:
  /// A launch. Those with the same key differ at most in their numbers.
  struct Sample {
    std::string_view key;
    std::span<const Argument> arguments;
    ir::Numbers numbers;
  };
  using Prove = std::function<bool(const ir::SizeRange&)>;

  /// The verdicts on a launch that lies in a proved range.
  std::optional<Verdicts> find(const Sample& launch);
  /// Takes note of a launch that has no error. It may try to prove a range that has both this
  /// launch and an earlier one.
  void learn(const Sample& launch, const Verdicts& verdicts, const Prove& prove);
  /// How many launches find() has answered.
  std::int64_t hits() const { return hits_; }

 private:
  struct Proved {
    ir::SizeRange range;
    Verdicts verdicts;
  };
  /// What is known of the launches with one key.
  struct Family {
    std::vector<Proved> proved{};
    std::vector<ir::Numbers> earlier{};  ///< The launches that a later one may be paired with.
    int effort = 0;                      ///< It grows with each attempt at a proof.
    int wait = 0;                        ///< The launches to let pass before the next attempt.
  };

  /// No thread ever waits for this, since a proof may call into Python, and a forked child may find
  /// it set for good. A launch that finds it set is judged by itself.
  std::atomic_flag is_busy_;
  Cache<Family, 256> families_;
  std::atomic<std::int64_t> hits_ = 0;
};

}  // namespace strideguard::detail
