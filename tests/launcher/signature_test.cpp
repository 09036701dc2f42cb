#include <strideguard/strideguard.hpp>

#include "support/findings.hpp"

// What a kernel's signature alone says of a launch.

namespace strideguard::testing {
namespace {

class Signature : public ::testing::Test {
 protected:
  Signature() {
    set_log_handler([this](std::string_view message) { log.emplace_back(message); });
  }
  ~Signature() override { set_log_handler({}); }

  View of(Dtype dtype) {
    return {static_cast<void*>(memory.data()), dtype, {2}, {1}, Device::host()};
  }

  std::array<float, 4> memory{};
  std::vector<std::string> log;
};

TEST_F(Signature, APointerMayBeNull) {
  const auto kernel = host(+[](const float* bias, float* out) { *out = bias == nullptr ? 7 : 0; });
  launch(kernel, {}, nullptr, of(Dtype::float32));
  EXPECT_EQ(memory[0], 7);
  EXPECT_THAT(check(kernel, {}, std::optional<View>(), of(Dtype::float32)), IsEmpty());
}

TEST_F(Signature, SmallFloatsMayBeMovedAsUnsignedIntegers) {
  const auto kernel = host(+[](const std::uint16_t*) {});
  for (const Dtype dtype : {Dtype::uint16, Dtype::float16, Dtype::bfloat16})
    EXPECT_THAT(check(kernel, {}, of(dtype)), IsEmpty());
  EXPECT_EQ(check(kernel, {}, of(Dtype::float8_e5m2)).at(0).rule, Rule::dtype);
  EXPECT_THAT(check(host(+[](const std::uint8_t*) {}), {}, of(Dtype::float8_e5m2)), IsEmpty());
  EXPECT_THAT(check(host(+[](const std::int16_t*) {}), {}, of(Dtype::float16)).at(0).fix,
              ::testing::StartsWith("declare its dtype as float16"));
}

TEST_F(Signature, AStructOrABarePointerIsLoggedOnce) {
  struct Params {
    float* data;
  };
  Params params{memory.data()};
  for (int again = 0; again < 2; ++again) {
    launch(host(+[](Params) {}), {}, params);
    launch(host(+[](int, Params*) {}), {}, 1, &params);
    launch(host(+[](float*, int, float, Rule) {}), {}, of(Dtype::float32), 1, 2.0F, Rule::null);
  }
  EXPECT_THAT(log, ElementsAre(HasSubstr("argument 0 is a struct or a bare pointer"),
                               HasSubstr("argument 1 is a struct or a bare pointer")));
}

TEST_F(Signature, AKernelLogsANameThatIsUsedOnce) {
  const Kernel kernel{"typo", host(+[](const float*) {}), in("x").shape("cols")};
  EXPECT_THAT(log, ElementsAre(HasSubstr("is used only once")));
}

}  // namespace
}  // namespace strideguard::testing
