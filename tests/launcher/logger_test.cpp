#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

#include <sstream>

#include <strideguard/strideguard.hpp>

#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

TEST(Logger, TheApplicationsOwnSpdlogGetsTheMessagesAsText) {
  std::ostringstream text;
  const auto logger = std::make_shared<spdlog::logger>(
      "trainer", std::make_shared<spdlog::sinks::ostream_sink_st>(text));
  logger->set_pattern("%n %l %v");
  set_logger(logger);
  std::array<float, 4> values{};
  launch(host(+[](float*) {}, "{0} {"), {.policy = Policy::copy}, view(values.data(), {2}, {2}));
  set_log_handler({});
  EXPECT_THAT(text.str(), ::testing::StartsWith("trainer warning {0} {: launch repaired"));
}

}  // namespace
}  // namespace strideguard::testing
