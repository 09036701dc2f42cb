#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <strideguard/detail/decide.hpp>
#include <strideguard/ir/inference.hpp>

namespace strideguard::detail {

/// A kernel's code as the judge knows it. It joins the parameters of the IR to the arguments of a
/// call, which also has constants and may lack what the compiler added.
class InferredCode final : public Code {
 public:
  /// A parameter's name, and the position of its argument, unless no argument holds it as it is.
  using Place = std::pair<std::string, std::optional<std::size_t>>;

  /// `places` has one for each of the IR's parameters, and `constants` the integers that were
  /// compiled in. A tensor is waived if a glob matches its name, or that of the tuple that it is
  /// in. Throws ir::UnreadableIr if the places do not fit the summary.
  InferredCode(ir::Summary summary, const std::vector<Place>& places, std::size_t arguments,
               std::vector<std::int64_t> constants, const std::vector<std::string>& waivers);

  Verdicts judge(std::span<const Argument> arguments, const Extents& grid) const override;
  LaunchContract contract_for(const Call& call, const Extents& grid) const override;

  bool has_hidden_pointers() const { return summary_.has_hidden_pointers; }

  /// Whether an argument was compiled in for being 1. It may be a stride that the IR does not show.
  bool has_folded_ones = false;
  /// Gives the same kernel, compiled with no assumption about any integer. Either may be null.
  std::function<std::shared_ptr<const InferredCode>()> general;

 private:
  std::vector<Argument> arguments_of_ir(std::span<const Argument> given) const;
  ir::Launch launch_of(std::span<const Argument> of_ir, const Extents& grid) const;
  ir::LaunchContract contract_of_ir(const Call& call, const Extents& grid) const;

  ir::Summary summary_;
  std::vector<std::string> names_;
  std::vector<std::optional<std::size_t>> positions_;
  std::vector<std::int64_t> constants_;
  std::vector<std::string> waived_;
};

}  // namespace strideguard::detail
