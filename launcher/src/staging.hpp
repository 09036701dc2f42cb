#pragma once

#include <span>
#include <string>
#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/backend.hpp>
#include <strideguard/stats.hpp>

#include "repair.hpp"

namespace strideguard::detail {

/// The buffers of one repaired launch. Every step is ordered on the launch's stream, the release of
/// the buffers too, so only a check of values waits for the GPU. It refers to its arguments.
class Staging {
 public:
  /// Moves each stage's copy to its real address, and then copies in.
  /// Throws a Refusal if a value does not fit the integer type that it is converted to.
  Staging(const Function& function, const LaunchConfig& config, const FaultyCall& faulty,
          std::span<Stage> stages);

  /// Likewise throws, before it has written anything.
  void write_back() const;

 private:
  void allocate(Stage& stage);
  void require_fit(const Stage& stage, const View& source, Dtype dtype) const;
  void counted_copy(const View& destination, const View& source) const;

  const Function& function_;
  const LaunchConfig& config_;
  const FaultyCall& faulty_;
  std::span<Stage> stages_;
  std::string kernel_;
  std::vector<Buffer> buffers_;
};

/// Adds to what copy_stats() reports.
void count_copies(const std::string& kernel, bool captured, const CopyCounts& counts);

}  // namespace strideguard::detail
