#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/convert.hpp>

#include "convert/plan.hpp"
#include "support/backends.hpp"
#include "support/findings.hpp"
#include "support/layouts.hpp"
#include "support/numbers.hpp"

namespace strideguard::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Codes = std::vector<std::uint64_t>;

bool same(long double a, long double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// Elements of a number type, one code for each part, starting `skew` bytes into their memory.
class Numbers {
 public:
  Numbers(const NumberType& type, const Codes& codes, Device device, int skew = 0)
      : type_(type), skew_(skew), count_(codes.size()), memory_(bytes_of(codes), device) {}

  View view() const { return memory_.view_as(type_.dtype, {count_ / type_.parts}, {1}, skew_); }

  std::vector<long double> values() const {
    const Bytes bytes = memory_.read();
    std::vector<long double> values(count_);
    for (std::size_t i = 0; i < count_; ++i) {
      std::uint64_t code = 0;
      std::memcpy(&code, &bytes[skew_ + i * width()], width());
      values[i] = type_.value_of(code);
    }
    return values;
  }

 private:
  std::size_t width() const { return type_.bits / 8; }
  Bytes bytes_of(const Codes& codes) const {
    Bytes bytes(skew_ + codes.size() * width());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      std::memcpy(&bytes[skew_ + i * width()], &codes[i], width());
    }
    return bytes;
  }

  NumberType type_;
  int skew_;
  std::size_t count_;
  Memory<std::uint8_t> memory_;
};

class Convert : public BackendTest {
 protected:
  static std::optional<std::string> misfit(const View& source, Dtype dtype) {
    return detail::find_misfit(device(), source, dtype, nullptr, default_allocator());
  }

  static void expect_nearest(const NumberType& from, const NumberType& to, int skew) {
    Codes codes = from.telling_codes();
    if (to.is_integral) {
      std::erase_if(codes, [&](std::uint64_t code) { return !to.holds(from.value_of(code)); });
    }
    while (codes.size() % 8 != 0) codes.push_back(codes.front());  // Whole packs.
    const Numbers source(from, codes, device(), skew);
    const Numbers destination(to, Codes(codes.size() / from.parts * to.parts, 1), device(), skew);
    if (to.is_integral) {
      EXPECT_EQ(misfit(source.view(), to.dtype), std::nullopt);
    }
    detail::convert_on(device(), destination.view(), source.view(), nullptr);

    const std::vector<long double> results = destination.values();
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool is_new_part = to.parts > from.parts && i % 2 == 1;
      const long double given = is_new_part ? 0 : from.value_of(codes[i * from.parts / to.parts]);
      ASSERT_PRED2(same, results[i], to.is_integral ? given : to.nearest(given)) << given;
    }
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(Convert);

TEST_P(Convert, EveryPairOfDtypesGivesTheNearestValue) {
  int pairs = 0;
  for (const NumberType& from : number_types()) {
    for (const NumberType& to : number_types()) {
      if (from.dtype == to.dtype || !detail::can_convert(from.dtype, to.dtype)) continue;
      SCOPED_TRACE(detail::concat(from.dtype, " to ", to.dtype));
      expect_nearest(from, to, 0);
      ++pairs;
      if (from.dtype == Dtype::float32 || to.dtype == Dtype::float32 || to.dtype == Dtype::int64)
        expect_nearest(from, to, 1);
    }
  }
  EXPECT_EQ(pairs, 349);
}

TEST_P(Convert, EveryValueThatAnIntegerTypeLacksIsFound) {
  Random random(1);
  for (const NumberType& from : number_types()) {
    for (const NumberType& to : number_types()) {
      if (!to.is_integral || from.parts > 1) continue;
      Codes codes = from.telling_codes();
      std::erase_if(codes, [&](std::uint64_t code) { return to.holds(from.value_of(code)); });
      if (codes.empty()) continue;
      // Those nearest the type's two ends, and any one other.
      const auto nearest = [&](long double end) {
        return std::ranges::min(codes, {}, [&](std::uint64_t code) {
          return std::fmin(std::abs(from.value_of(code) - end), HUGE_VALL);
        });
      };
      for (const std::uint64_t code : {nearest(to.lowest() - 1), nearest(to.highest() + 1),
                                       codes[random.between(0, std::ssize(codes) - 1)]}) {
        EXPECT_TRUE(misfit(Numbers(from, {code}, device()).view(), to.dtype))
            << from.value_of(code) << " from " << to_string(from.dtype) << " to "
            << to_string(to.dtype);
      }
    }
  }
}

TEST_P(Convert, TheFirstMisfitInTheViewIsNamed) {
  std::vector<std::int64_t> ids(20'000, 7);
  ids[9'001] = 1L << 40;
  ids[15'000] = -(1L << 31) - 1;
  ids[17'000] = 1L << 31;
  const Memory memory(ids, device());
  EXPECT_EQ(misfit(memory.view({20'000}), Dtype::int32), "1099511627776");
  EXPECT_EQ(misfit(memory.view({10'000}, {2}).reversed(0), Dtype::int32), "-2147483649");
  EXPECT_EQ(misfit(memory.view({1L << 40, 9'000}, {0, 1}), Dtype::int32), std::nullopt);
  EXPECT_EQ(misfit(Memory<float>({2, 2.5F}, device()).view({2}), Dtype::int64), "2.5");
}

TEST_P(Convert, EqualsANaiveLoopOnRandomLayouts) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({0, 1, 2, 3, 4, 8}), 5000);
    const Placement to = random_placement(random, shape, true);
    const Placement from = random_placement(random, shape, false);
    std::vector<int> numbers(from.storage);
    std::iota(numbers.begin(), numbers.end(), -50);
    std::vector<std::int64_t> expected(to.storage, -99);
    const Memory source(numbers, device());
    const Memory destination(expected, device());
    detail::convert_on(device(), destination.view(shape, to.strides, to.offset),
                       source.view(shape, from.strides, from.offset), nullptr);

    const std::vector<std::int64_t> targets = to.positions();
    const std::vector<std::int64_t> origins = from.positions();
    for (std::size_t i = 0; i < targets.size(); ++i) expected[targets[i]] = numbers[origins[i]];
    ASSERT_TRUE(destination.read() == expected) << seed;
  }
}

TEST(ConvertPlan, PacksAreWholeAndAlignedOnBothSides) {
  const auto packs = [](const View& source, const Dims& strides = {8, 1}) {
    return detail::pack_axes(
        detail::plan_convert(paper(source.shape(), strides, Dtype::float16), source));
  };
  EXPECT_EQ(packs(paper({3, 8})), (detail::Axes<2>{{6, {8, 16}}}));
  EXPECT_EQ(packs(paper({3, 8}, {12, 1})), (detail::Axes<2>{{2, {8, 16}}, {3, {16, 48}}}));
  EXPECT_FALSE(packs(paper({3, 8}, {10, 1})));
  EXPECT_FALSE(packs(paper({3, 8}), {10, 1}));
  EXPECT_FALSE(packs(paper({3, 6}, {8, 1})));
  EXPECT_FALSE(packs(paper({3, 8}, {16, 2})));
  EXPECT_FALSE(packs(paper({3, 8}).as_strided({3, 8}, {8, 1}, 2)));
  EXPECT_FALSE(packs(paper({3, 8}).negated()));
}

TEST_P(Convert, ACopyAppliesOrRefusesLazyBitsOfEveryDtype) {
  for (const DtypeInfo& row : dtype_table) {
    SCOPED_TRACE(row.name);
    const std::optional<NumberType> type = NumberType::of(row.dtype);
    if (!type || type->is_integral || row.dtype == Dtype::float8_e8m0fnu) {
      const Memory memory(Bytes(64), device());
      const View source = memory.view_as(row.dtype, {2}, {1}, 0).negated();
      const View destination = memory.view_as(row.dtype, {2}, {1}, 32);
      EXPECT_THAT(refused([&] { copy(destination, source); }), ElementsAre("lazy_flag source"));
      EXPECT_THAT(refused([&] { copy(destination.negated(), source); }), IsEmpty());
      continue;
    }
    const Numbers source(*type, {17, 33}, device());
    const long double first = type->value_of(17);
    const long double second = type->value_of(33);
    const auto copied = [&](const View& view) {
      const Numbers destination(*type, {0, 0}, device());
      copy(destination.view(), view);
      return destination.values();
    };
    const long double conjugate = type->parts == 2 ? -second : second;
    EXPECT_THAT(copied(source.view().negated()), ElementsAre(-first, -second));
    EXPECT_THAT(copied(source.view().conjugated()), ElementsAre(first, conjugate));
    EXPECT_THAT(copied(source.view().conjugated().negated()), ElementsAre(-first, -conjugate));
  }
}

}  // namespace
}  // namespace strideguard::testing
