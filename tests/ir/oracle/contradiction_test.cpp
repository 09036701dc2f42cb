#include "contradiction.hpp"

#include <gmock/gmock.h>

#include "support/layouts.hpp"

namespace strideguard::oracle {
namespace {

using ::testing::StartsWith;

/// Its elements are the bytes 0 to 11 and 16 to 27.
const View padded = testing::paper({2, 3}, {4, 1});

std::string against_safe(std::vector<Touch> touches) {
  return contradiction({}, &padded, {.touches = std::move(touches)});
}

TEST(Contradiction, RefutesSafeByAnyByteOutsideOrByAlignment) {
  EXPECT_EQ(against_safe({{.offset = 16, .width = 12}, {.pointer = 1, .offset = 99, .width = 4}}),
            "");
  for (const std::int64_t offset : {-1, 9, 12, 15, 25}) {
    EXPECT_THAT(against_safe({{.offset = offset, .width = 4}}), StartsWith("outside")) << offset;
  }
  EXPECT_THAT(against_safe({{.offset = 4, .width = 8, .align = 8}}), StartsWith("misaligned"));
}

TEST(Contradiction, RefutesSafeWhenTwoBlocksRewriteAByte) {
  std::vector<Touch> touches;
  for (const std::int64_t block : {0, 1}) {
    touches.push_back({.width = 4, .kind = Touch::Kind::load, .block = {block, 0, 0}});
    EXPECT_EQ(against_safe(touches), "");
    touches.push_back({.width = 4, .kind = Touch::Kind::store, .block = {block, 0, 0}});
  }
  EXPECT_THAT(against_safe(touches), ::testing::HasSubstr("races"));
}

TEST(Contradiction, RefutesWrongUnlessTheWitnessIsAtFault) {
  const Walk walk{.touches = {{.offset = 8, .width = 4}, {.offset = 12, .width = 4}}};
  const auto against = [&](std::optional<ir::Witness> witness) {
    return contradiction({.verdict = Verdict::wrong, .witness = witness}, &padded, walk);
  };
  EXPECT_EQ(against(ir::Witness{.offset = 12}), "");
  EXPECT_THAT(against(ir::Witness{.offset = 8}), StartsWith("inside"));
  EXPECT_THAT(against(ir::Witness{.thread = {1, 0, 0}, .offset = 12}), StartsWith("never made"));
  EXPECT_EQ(against(std::nullopt), "there is no witness");
}

TEST(Contradiction, TakesAnyFaultyByteOfAMemsetAsAWitness) {
  const Walk walk{.touches = {{.offset = 0, .width = 14, .is_run = true}}};
  const auto against = [&](std::int64_t offset) {
    const ir::Witness witness{.offset = offset, .width = 1};
    return contradiction({.verdict = Verdict::wrong, .witness = witness}, &padded, walk);
  };
  EXPECT_THAT(against(11), StartsWith("inside"));
  EXPECT_EQ(against(13), "");
  EXPECT_THAT(against(14), StartsWith("never made"));
}

}  // namespace
}  // namespace strideguard::oracle
