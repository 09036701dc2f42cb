#include "config_rule.hpp"

#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

using detail::LaunchLimits;

std::string fault(const LaunchConfig& config, const LaunchLimits& limits = {}) {
  std::vector<Finding> findings;
  detail::check_config(config, limits, findings);
  EXPECT_TRUE(findings.empty() || !detail::is_plainly_valid(config, limits));
  return findings.empty() ? "" : findings.front().message;
}

TEST(LaunchLimits, TheGridEndsAt65535AlongYAndZ) {
  EXPECT_EQ(fault({.grid = {INT32_MAX, 65535, 65535}}), "");
  EXPECT_THAT(fault({.grid = {1, 65536}}), HasSubstr("the grid is (1, 65536, 1)"));
  EXPECT_THAT(fault({.grid = {1, 1, 65536}}), HasSubstr("the grid"));
}

TEST(LaunchLimits, TheFunctionCanLowerTheBlock) {
  EXPECT_EQ(fault({.block = {16, 16}}, {.threads = 256}), "");
  EXPECT_THAT(fault({.block = 257}, {.threads = 256}),
              AllOf(HasSubstr("1 to 256 threads"), HasSubstr("__launch_bounds__")));
}

TEST(LaunchLimits, SharedMemoryEndsWhereTheOptInDoes) {
  const LaunchLimits limits{.shared_bytes = 232'448};
  EXPECT_EQ(fault({.shared_bytes = 232'448}, limits), "");
  EXPECT_THAT(fault({.shared_bytes = 232'449}, limits), HasSubstr("0 to 232448"));
  EXPECT_THAT(fault({.shared_bytes = -1}, limits), HasSubstr("shared memory"));
}

TEST(LaunchLimits, ClustersDivideTheGridAndFitTheDevice) {
  EXPECT_EQ(fault({.grid = {8, 4}, .cluster = Extents{4, 2}}), "");
  EXPECT_EQ(fault({.grid = {0, 3}, .cluster = Extents{4, 2}}), "");
  EXPECT_THAT(fault({.grid = {8, 3}, .cluster = Extents{4, 2}}),
              HasSubstr("whole number of clusters"));
  EXPECT_THAT(fault({.grid = 8, .cluster = 0}), HasSubstr("1 to 16 blocks"));
  EXPECT_THAT(fault({.grid = {8, 4}, .cluster = Extents{8, 4}}), HasSubstr("1 to 16 blocks"));
  EXPECT_THAT(fault({.grid = 8, .cluster = 2}, {.cluster_blocks = 1}), HasSubstr("1 to 1 blocks"));
}

TEST(LaunchLimits, AKernelCanBeCompiledForACluster) {
  const LaunchLimits fixed{.fixed_cluster = {2, 1, 1}, .needs_cluster = true};
  EXPECT_EQ(fault({.grid = 4}, fixed), "");
  EXPECT_THAT(fault({.grid = 3}, fixed), HasSubstr("whole number of clusters of (2, 1, 1)"));
  EXPECT_THAT(fault({.grid = 4, .cluster = 4}, fixed), HasSubstr("compiled for (2, 1, 1)"));
  EXPECT_THAT(fault({.grid = 4}, {.needs_cluster = true}),
              HasSubstr("must be launched in clusters"));
}

}  // namespace
}  // namespace strideguard::testing
