#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/decide.hpp>
#include <strideguard/stats.hpp>

namespace strideguard::detail {

/// The buffers of one repaired launch. Every step is ordered on the launch's stream, the release of
/// the buffers too, so only a check of values waits for the GPU. It refers to its arguments.
class Staging {
 public:
  /// Allocates the decision's copies, copies in, and stores their addresses in `values`.
  /// Throws a Refusal if a value does not fit the integer type that it is converted to.
  Staging(const Launch& launch, const Decision& decision, Values values);

  /// Likewise throws, before it has written anything.
  void write_back() const;

 private:
  void allocate(Stage& stage);
  void require_fit(const Stage& stage, const View& source, Dtype dtype) const;
  void count_copy(const View& destination) const;

  const Launch& launch_;
  std::vector<Stage> stages_;  ///< The decision's, at this launch's addresses.
  /// For each stage that writes back only its changes, its copy as it was before the kernel ran.
  std::vector<std::optional<View>> baselines_;
  /// Each of the decision's write-backs, and its copy as it was before the kernel ran.
  std::vector<std::pair<const Stage*, View>> write_backs_;
  bool is_capturing_;
  std::string kernel_;
  std::vector<Buffer> buffers_;
};

}  // namespace strideguard::detail
