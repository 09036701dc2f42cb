#pragma once

#include <span>
#include <string>
#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/stats.hpp>

#include "repair.hpp"

namespace strideguard::detail {

/// The buffers of one repaired launch. Every step is ordered on the launch's stream, the release of
/// the buffers too, so none of them waits for the GPU.
class Staging {
 public:
  /// Allocates every buffer, and then copies in.
  Staging(std::string kernel, const Call& call, std::vector<Stage> stages, Device device,
          Stream stream);

  /// The plan's stages, at their real addresses.
  std::span<const Stage> stages() const { return stages_; }

  void write_back() const;

 private:
  const View& original(const Stage& stage) const { return *call_.tensor(stage.positions.front()); }
  void counted_copy(const View& destination, const View& source) const;

  std::string kernel_;
  Call call_;
  std::vector<Stage> stages_;
  std::vector<Buffer> buffers_;
  Device device_;
  Stream stream_;
  bool captured_;
};

/// Adds to what copy_stats() reports.
void count_copies(const std::string& kernel, bool captured, const CopyCounts& counts);

}  // namespace strideguard::detail
