#include "config_rule.hpp"

#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::detail {
namespace {

std::string text(const Extents& extents) { return strides_text({extents.x, extents.y, extents.z}); }

class ConfigRule {
 public:
  ConfigRule(const LaunchConfig& config, const LaunchLimits& limits, std::vector<Finding>& findings)
      : config_(config), limits_(limits), findings_(findings) {}

  void check() {
    const Extents most{largest_grid.x / limits_.blocks_per_program, largest_grid.y, largest_grid.z};
    if (!within(config_.grid, most)) {
      report("launch fewer blocks, and let each loop over its share", "the grid is ",
             text(config_.grid), ", and must be from 0 to ", text(most), ".");
    }
    check_block();
    const std::int64_t shared = config_.shared_bytes.value;
    if (shared < 0 || shared > limits_.shared_bytes) {
      report("ask for less", "it asks for ", shared,
             " bytes of dynamic shared memory, and this kernel can have 0 to ",
             limits_.shared_bytes, " here.");
    }
    if (config_.cluster || limits_.needs_cluster) check_cluster();
  }

 private:
  template <class... Words>
  void report(std::string_view fix, const Words&... words) {
    findings_.push_back(make_error(Rule::launch_config, concat(words...), std::string(fix)));
  }

  void check_block() {
    const Extents& block = config_.block;
    if (limits_.fixed_threads != 0) {
      if (block == Extents{} || block == limits_.fixed_threads) return;
      return report("leave the block out", "the block is ", text(block),
                    ", and the kernel was compiled for ", limits_.fixed_threads, " threads.");
    }
    // A block sized from an empty tensor is as harmless as its empty grid.
    if (within(block, largest_block) && volume(block) <= limits_.threads &&
        (volume(block) > 0 || config_.grid.empty())) {
      return;
    }
    report("choose a block within those limits", "the block is ", text(block),
           ", and must have 1 to ", limits_.threads, " threads, at most ", largest_block.z,
           " along z.",
           limits_.threads < LaunchLimits{}.threads
               ? " The kernel's registers or its __launch_bounds__ set that limit."
               : "");
  }

  void check_cluster() {
    const Extents& fixed = limits_.fixed_cluster;
    if (!config_.cluster && fixed.empty()) {
      return report("give a cluster", "the kernel must be launched in clusters.");
    }
    const Extents cluster = config_.cluster.value_or(fixed);
    const std::int64_t most = limits_.cluster_blocks;
    if (!fixed.empty() && cluster != fixed) {
      report("leave the cluster out", "the cluster is ", text(cluster),
             ", and the kernel was compiled for ", text(fixed), ".");
    } else if (!within(cluster, {most, most, most}) || cluster.empty() || volume(cluster) > most) {
      report("choose a cluster within that limit", "the cluster is ", text(cluster),
             ", and must have 1 to ", most, " blocks here.");
    } else if (const Extents& grid = config_.grid;
               !grid.empty() &&
               (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0)) {
      report("round the grid up", "the grid is ", text(grid),
             ", and must be a whole number of clusters of ", text(cluster), ".");
    }
  }

  const LaunchConfig& config_;
  const LaunchLimits& limits_;
  std::vector<Finding>& findings_;
};

}  // namespace

void check_config(const LaunchConfig& config, const LaunchLimits& limits,
                  std::vector<Finding>& findings) {
  ConfigRule(config, limits, findings).check();
}

}  // namespace strideguard::detail
