#pragma once

#include <span>
#include <vector>

#include <strideguard/detail/decide.hpp>
#include <strideguard/ir/judge.hpp>

// The check that is left when a kernel has only machine code. A kernel cannot follow a stride that
// it is not given. So a tensor is `suspect` if a stride that it needs is in none of the parameters.
//
// For example, a view of shape [4, 8, 64] with strides (1536, 192, 1) needs 192. It does not need
// 1536, which is 8 rows of 192, nor the last stride of 1. If no parameter is 192, or that many
// elements in bytes or in vectors of 16 bytes, the kernel must take the rows to lie 64 apart.
//
// A number that is found proves nothing, since it may only happen to equal the stride.

namespace strideguard::detail {

/// For each tensor of a launch, an axis whose stride is not among the `numbers`, or else -1.
/// `numbers` are all the words of the launch's parameters, pointers included.
std::vector<int> find_missing_strides(std::span<const Argument> tensors,
                                      std::span<const std::int64_t> numbers);

/// Gives that result as verdicts, for a call that has only tensors. It can prove no repair.
class MachineCode final : public Code {
 public:
  MachineCode(std::vector<int> missing_axes, std::vector<ir::Trust> trust);

  Verdicts judge(const Launch& launch, bool with_uses) const override;
  std::vector<Parameter> contract_for(const Launch& launch,
                                      std::span<const Finding>) const override {
    return {launch.call.parameters.begin(), launch.call.parameters.end()};
  }
  std::vector<Decision::Integer> stale_strides(const Launch&) const override { return {}; }
  std::optional<Obstacle> obstacle_to(const Launch& launch,
                                      std::span<const Argument>) const override {
    return Obstacle{launch.call.size(), "the kernel has no PTX", {}};
  }
  std::string arguments_text(std::span<const std::string>) const override { return {}; }

 private:
  std::vector<int> missing_axes_;
  std::vector<ir::Trust> trust_;
};

}  // namespace strideguard::detail
