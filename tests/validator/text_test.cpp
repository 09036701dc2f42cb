#include <strideguard/validate.hpp>

#include "support/findings.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

TEST(Text, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(detail::printable("梯度 größe {} %s"), "梯度 größe {} %s");
  EXPECT_EQ(detail::printable("a\x1b[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(detail::printable("\xC2\x9B"), "\\u009b");
  EXPECT_EQ(detail::printable(std::string{'\xE2', '\x80', '\xAE'}), "\\u202e");
  EXPECT_EQ(detail::printable("\xFF\xC0\x80\xE6\xA2"), "\\xff\\xc0\\x80\\xe6\\xa2");
}

TEST(Text, AnExcerptIsPrintable) {
  EXPECT_EQ(detail::excerpt(""), "\"\"");
  EXPECT_EQ(detail::excerpt("a\x1b[2J\xFF"), R"("a\x1b[2J\xff")");
}

TEST(Text, AnExcerptIsCutBetweenCharacters) {
  const std::string start(77, 'a');
  EXPECT_EQ(detail::excerpt(start + "梯"), '"' + start + "梯\"");
  EXPECT_EQ(detail::excerpt(start + "梯度"), '"' + start + "梯...\"");
  EXPECT_EQ(detail::excerpt(start + "b梯"), '"' + start + "b...\"");
}

TEST(Text, BytesAreRoundedToAUnit) {
  EXPECT_EQ(detail::bytes_text(1023), "1023 bytes");
  EXPECT_EQ(detail::bytes_text(65536), "64 KiB");
  EXPECT_EQ(detail::bytes_text(3L << 29), "1.5 GiB");
  EXPECT_EQ(detail::bytes_text(INT64_MAX), "8 EiB");
}

TEST(Render, GroupsFindingsUnderTheirArgument) {
  const View view = paper({3}, {1}, Dtype::int8).named("ids\n");
  const Contract contract("kernel", {in("x").dtype(Dtype::int32).shape(4)});
  EXPECT_EQ(render(validate(contract, std::array{Argument(view)}, Device::host())),
            "  x (ids\\x0a)  int8 [3], strides (1)\n"
            "    dtype: the kernel needs int32, and would misread the bits of int8.\n"
            "    Fix: convert it to int32.\n"
            "    shape: the kernel needs shape [4], and axis 0 has size 3.\n"
            "    Fix: pass a tensor of that shape.");
}

}  // namespace
}  // namespace strideguard::testing
