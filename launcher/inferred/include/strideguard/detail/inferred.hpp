#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <strideguard/detail/decide.hpp>
#include <strideguard/ir/judge.hpp>

namespace strideguard::ir {
struct SizeRange;
}

namespace strideguard::detail {

class ProvedRanges;

/// A kernel's code as the judge knows it. It joins the parameters of the IR to the arguments of a
/// call, which also has constants and may lack what the compiler added.
class InferredCode final : public Code {
 public:
  /// A parameter's name, and the position of its argument, unless no argument holds it as it is.
  using Place = std::pair<std::string, std::optional<std::size_t>>;
  using Positions = std::vector<std::size_t>;

  /// `places` has one for each of the IR's parameters, and `trust` one for each argument of a call.
  /// Throws ir::UnreadableIr if the places do not fit the summary.
  InferredCode(ir::Summary summary, const std::vector<Place>& places, std::vector<ir::Trust> trust);

  /// Stands for code that cannot be read, and so may do anything with the tensors at these places.
  static InferredCode unreadable(const std::string& reason, const std::vector<Place>& tensors,
                                 std::vector<ir::Trust> trust);

  /// A launch that lies in a size range which is proved needs no judgement of its own.
  Verdicts judge(const Launch& launch, bool with_uses) const override;
  std::vector<Parameter> contract_for(const Launch& launch,
                                      std::span<const Finding> findings) const override;
  std::vector<Decision::Integer> stale_strides(const Launch& launch) const override;
  std::optional<Obstacle> obstacle_to(const Launch& launch,
                                      std::span<const Argument> repaired) const override;

  std::string arguments_text(std::span<const std::string> words) const override;

  /// Judges one launch, without regard to any other.
  Verdicts judge_alone(const Launch& launch, bool with_uses) const;
  /// How many launches have been found to lie in a proved range.
  std::int64_t launches_in_ranges() const;

  /// The names of the pointers that no launch can write through.
  std::vector<std::string> read_only() const;
  /// Whether the judge has seen a store or an atomic through the argument at a position.
  bool is_seen_to_write(std::size_t position) const { return is_seen_to_write_[position]; }
  /// Whether the judge sees every access. It does not in the code that unreadable() gives.
  bool is_readable() const { return !summary_.kernel.empty() && !summary_.loads_pointers; }
  bool has_hidden_pointers() const { return summary_.has_hidden_pointers; }

  /// Gives the *general code*, in which the integers at these positions are parameters and are not
  /// compiled in. The function may be empty, and gives null if that code does not compile.
  std::function<std::shared_ptr<const InferredCode>(const Positions&)> general;
  /// The IR or PTX that it was read from, if its source has kept that for a dump.
  std::string kept_text;

 private:
  class Translation;
  enum class Questions : std::uint8_t { bounds, layouts, both };

  /// The general code that shows this launch's strides, or null if this code is all there is.
  std::shared_ptr<const InferredCode> showing_strides(const Launch& launch,
                                                      bool with_guesses) const;
  Verdicts own_verdicts(const Launch& launch, Questions questions, bool with_uses) const;
  /// Whether a launch's verdicts are those of a whole range, which has it and is in its terms.
  bool hold_throughout(const Verdicts& verdicts, const Launch& launch,
                       const ir::SizeRange& range) const;
  std::optional<ir::Judgement> own_judgement(const Launch& launch, ir::SizeRange range,
                                             Questions questions) const;

  ir::Summary summary_;
  /// For each of the judge's arguments: first the IR's parameters, and then the call's constants.
  std::vector<Place> places_;
  std::vector<ir::Trust> trust_;
  /// For each argument of a call, whether it is a parameter that reaches no access.
  std::vector<bool> is_idle_;
  std::vector<bool> is_seen_to_write_;
  std::shared_ptr<ProvedRanges> ranges_;
};

}  // namespace strideguard::detail
