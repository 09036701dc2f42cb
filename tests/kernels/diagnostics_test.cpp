#include <cstdlib>

#include <strideguard/detail/launch_record.hpp>
#include <strideguard/diagnostics.hpp>

#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

TEST(RecentLaunches, AreTheLastEightInOrder) {
  std::string expected;
  for (int line = 1; line <= 20; ++line) {
    detail::remember({"add", "src/train.cu", line, nullptr});
    if (line > 13)
      expected += detail::concat("  add (train.cu:", line, ") on the default stream\n");
  }
  detail::remember({"a copy", nullptr, 0, reinterpret_cast<Stream>(0xBEEF)});
  EXPECT_EQ(recent_launches(), expected + "  a copy on stream 0xbeef");
}

/// In a fresh process, since the variable is read once.
[[noreturn]] void exit_with_mode(const char* variable) try {
  setenv("STRIDEGUARD_SYNC", variable, 1);
  std::exit(is_synchronous() ? 1 : 0);
} catch (const InvalidArgument& error) {
  std::fputs(error.what(), stderr);
  std::exit(2);
}

TEST(SynchronousModeDeathTest, StartsAsTheEnvironmentSays) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(exit_with_mode("0"), ::testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_mode("1"), ::testing::ExitedWithCode(1), "");
  EXPECT_EXIT(exit_with_mode("yes"), ::testing::ExitedWithCode(2), "must be 0 or 1");
}

}  // namespace
}  // namespace strideguard::testing
