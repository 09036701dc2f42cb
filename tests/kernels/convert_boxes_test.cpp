#include <cstring>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/text.hpp>

#include "common/executors.hpp"
#include "convert/code_converter.hpp"
#include "convert/plan.hpp"
#include "copy_boxes.hpp"
#include "copy_cases.hpp"
#include "support/numbers.hpp"

// Conversions in boxes must give the bits of the host's conversion, element by element, which
// convert_test.cpp holds to the formats' own definitions. On the host, loops stand in for the
// threads.

namespace strideguard::testing {
namespace {

using Tuning = detail::tuning::Copy;

struct DtypePair {
  NumberType from;
  NumberType to;
};

/// A dtype is converted to itself where a lazy sign is applied.
std::vector<DtypePair> convertible_pairs() {
  std::vector<DtypePair> pairs;
  for (const NumberType& from : number_types()) {
    for (const NumberType& to : number_types()) {
      const bool has_sign = !from.is_integral && from.dtype != Dtype::float8_e8m0fnu;
      if (from.dtype == to.dtype ? has_sign : detail::can_convert(from.dtype, to.dtype)) {
        pairs.push_back({from, to});
      }
    }
  }
  return pairs;
}

Bytes bytes_of(const std::vector<std::uint64_t>& codes, std::size_t width) {
  Bytes bytes(codes.size() * width);
  for (std::size_t i = 0; i < codes.size(); ++i) std::memcpy(&bytes[i * width], &codes[i], width);
  return bytes;
}

class ConvertInBoxes : public BackendTest {
 protected:
  /// Compares the whole storage, so the bytes between elements count too.
  static void expect_the_hosts_bits(Random& random, const DtypePair& pair, const Placement& to,
                                    const Placement& from, const Bytes& given) {
    Tuning tuning;
    tuning.min_boxed_conversions = 0;
    tuning.boxes = random_box_tuning(random);
    tuning.packs_conversions = false;
    if (random.one_in(4)) tuning.max_words = random.between(500, 5000);
    const bool negates = pair.from.dtype != Dtype::float8_e8m0fnu && random.one_in(3);
    const bool conjugates = random.one_in(3);
    const std::int64_t to_size = info(pair.to.dtype).size;
    // A complex element may start at any of its parts.
    const std::int64_t skew = random.between(0, pair.to.parts - 1) * to_size / 2;
    const Bytes before = random.bytes((to.storage + 1) * to_size);

    const auto converted = [&](Device where, const auto& convert) {
      const Memory source_memory(given, where);
      const Memory destination(before, where);
      View source = source_memory.view_as(pair.from.dtype, from.shape, from.strides,
                                          from.offset * info(pair.from.dtype).size);
      if (negates) source = source.negated();
      if (conjugates) source = source.conjugated();
      convert(detail::plan_convert(
          destination.view_as(pair.to.dtype, to.shape, to.strides, to.offset * to_size + skew),
          source));
      return destination.read();
    };
    const Bytes expected = converted(Device::host(), detail::convert_on_host);
    const Bytes got = converted(device(), [&](const detail::ConvertPlan& plan) {
      const std::vector<detail::BoxPlan> launches = plan_conversion_boxes(plan, tuning);
      ASSERT_FALSE(launches.empty());
      if (device() != Device::host()) return convert_on_gpu(plan, nullptr, tuning);
      for (const detail::BoxPlan& boxes : launches) {
        with_box_conversion(boxes, plan.conversion,
                            [&](const auto& copy) { run_boxes_on_host(boxes, copy); });
      }
    });
    EXPECT_EQ(std::ranges::mismatch(got, expected).in1 - got.begin(), std::ssize(got))
        << to_string(pair.from.dtype) << " to " << to_string(pair.to.dtype)
        << (negates ? ", negated" : "") << (conjugates ? ", conjugated" : "");
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(ConvertInBoxes);

TEST_P(ConvertInBoxes, GivesTheHostsBitsForEveryPairOfDtypes) {
  Random random(1);
  for (const DtypePair& pair : convertible_pairs()) {
    // A thread has a faster way for codes that are all ordinary. In order, most codes take that
    // way. Shuffled, many lie beside a NaN or an overflow, and take the other.
    std::vector<std::uint64_t> codes = pair.from.telling_codes();
    std::ranges::sort(codes);
    Bytes given = bytes_of(codes, pair.from.bits / 8);
    random.shuffle(codes);
    for (const Bytes& more : {bytes_of(codes, pair.from.bits / 8), random.bytes(1 << 14)}) {
      given.insert(given.end(), more.begin(), more.end());
    }
    const Placement all = dense({std::ssize(given) / info(pair.from.dtype).size});
    expect_the_hosts_bits(random, pair, all, all, given);
  }
}

TEST_P(ConvertInBoxes, GivesTheHostsBitsOnRandomLayouts) {
  const std::vector<DtypePair> pairs = convertible_pairs();
  for (int seed = 0; seed < (is_thorough() ? 20'000 : 1500) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const DtypePair& pair = pairs[random.between(0, std::ssize(pairs) - 1)];
    const Dims shape = random_shape(random, random.pick({0, 1, 2, 2, 3, 4, 8}), 10'000);
    const Placement to = random.one_in(2) ? dense(shape) : random_placement(random, shape, true);
    const Placement from = random_placement(random, shape, false);
    // The source's storage ends at its last byte, for the sanitizers' sake.
    const std::int64_t elements = std::ranges::max(from.positions()) + 1;
    expect_the_hosts_bits(random, pair, to, from,
                          random.bytes(elements * info(pair.from.dtype).size));
  }
}

TEST(ConvertPlan, LeavesSmallMisalignedAndInPlaceConversionsToElements) {
  const auto launches = [](std::int64_t count, std::uintptr_t to, std::uintptr_t from) {
    const View destination = paper({count}, {1}, Dtype::float16, to);
    const View source = paper({count}, {1}, Dtype::float16, from).negated();
    return plan_conversion_boxes(detail::plan_convert(destination, source), {}).size();
  };
  constexpr std::uintptr_t here = 1L << 40;
  constexpr std::uintptr_t there = 1L << 41;
  EXPECT_EQ(launches(1 << 20, here + 2, there + 6), 1);
  EXPECT_EQ(launches((1L << 31) + 1, here, there), 3);
  EXPECT_EQ(launches(1000, here, there), 0);
  EXPECT_EQ(launches(1 << 20, here + 1, there), 0);
  EXPECT_EQ(launches(1 << 20, here, there + 1), 0);
  EXPECT_EQ(launches(1 << 20, here, here), 0);
}

using GpuLongConversion = GpuTest;

TEST_F(GpuLongConversion, GivesTheNearestValuesPastTwoToThe31) {
  constexpr std::int64_t rows = 46'349;
  constexpr std::int64_t columns = 46'351;
  constexpr std::int64_t offset = 7;
  constexpr std::uint16_t untouched = 0xA5A5;
  const NumberType from = NumberType::of(Dtype::float8_e5m2).value();
  const NumberType to = NumberType::of(Dtype::bfloat16).value();
  // For each code of the destination, the code of the source that has its value. NaNs are avoided.
  const auto code_at = [](std::int64_t position) {
    return static_cast<std::uint8_t>(byte_at(position) & 0xBF);
  };
  std::vector<int> origins(1 << 16, -1);
  for (std::uint64_t code = 0; code < origins.size(); ++code) {
    for (std::uint64_t origin = code >> 15 << 7, end = origin + 64; origin < end; ++origin) {
      if (from.value_of(origin) == to.value_of(code)) origins[code] = static_cast<int>(origin);
    }
  }

  Bytes bytes(offset + rows * columns);
  for (std::int64_t i = 0; i < std::ssize(bytes); ++i) bytes[i] = code_at(i);
  const Memory source(bytes, current_gpu());
  bytes = Bytes();
  const Memory destination(std::vector(rows * columns + 2 * offset, untouched), current_gpu());
  detail::convert_on(current_gpu(),
                     destination.view_as(to.dtype, {rows, columns}, {columns, 1}, 2 * offset),
                     source.view_as(from.dtype, {rows, columns}, {1, rows}, offset), nullptr);

  const std::vector<std::uint16_t> codes = destination.read();
  std::int64_t wrong = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const int origin = origins[codes[offset + row * columns + column]];
      wrong += origin == code_at(offset + row + column * rows) ? 0 : 1;
    }
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(std::count(codes.begin(), codes.begin() + offset, untouched), offset);
  EXPECT_EQ(std::count(codes.end() - offset, codes.end(), untouched), offset);
}

}  // namespace
}  // namespace strideguard::testing
