#include "random_launch.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

namespace strideguard::oracle {
namespace {

using testing::Random;
using Numbers = std::vector<std::int64_t>;

constexpr std::int64_t max_elements = 1 << 13;
constexpr std::int64_t max_steps = 150'000;

std::int64_t one_of(Random& random, const Numbers& numbers) {
  return numbers[random.between(0, std::ssize(numbers) - 1)];
}

std::int64_t random_scalar(Random& random, const Numbers& related) {
  constexpr std::int64_t int_max = std::numeric_limits<std::int32_t>::max();
  if (random.one_in(25)) return random.between(-3, 0);
  if (random.one_in(40)) {
    return random.pick<std::int64_t>({int_max, int_max - 2, -int_max - 1, 1 << 30, 1 << 16, 255});
  }
  if (random.one_in(2)) return random.between(1, random.pick({4, 12, 40}));
  return one_of(random, related) + random.pick({0, 0, 0, -1, 1, 3});
}

struct Axis {
  std::int64_t size = 1;
  std::int64_t stride = 1;
};

/// The strides to try, largest first: the launch's own numbers are the likely pitches.
Numbers random_strides(Random& random, const WalkedLaunch& launch) {
  Numbers likely{launch.block[0], random.between(2, 8)};
  for (const std::int64_t scalar : launch.arguments) {
    if (scalar > 1 && scalar < max_elements) likely.insert(likely.end(), 3, scalar);
  }
  Numbers strides{random.one_in(8) ? one_of(random, likely) : 1};
  for (int more = random.pick({0, 0, 1, 1, 1, 2}); more > 0; --more) {
    const std::int64_t pitch = one_of(random, likely);
    strides.push_back(random.one_in(2) ? pitch : pitch * strides.back());
  }
  std::ranges::sort(strides, std::greater());
  return strides;
}

/// The least sizes that reach these elements, for those that the strides can reach at all.
std::vector<Axis> fit(Numbers elements, const Numbers& strides) {
  const bool is_backwards = std::ranges::all_of(elements, [](auto at) { return at <= 0; });
  std::vector<Axis> axes;
  for (const std::int64_t stride : strides) {
    std::int64_t lowest = 0;
    std::int64_t highest = 0;
    for (std::int64_t& element : elements) {
      const bool rounds_down = !is_backwards && element % stride < 0;
      const std::int64_t index = element / stride - (rounds_down ? 1 : 0);
      element -= index * stride;
      lowest = std::min(lowest, index);
      highest = std::max(highest, index);
    }
    axes.push_back(-lowest > highest ? Axis{1 - lowest, -stride} : Axis{1 + highest, stride});
  }
  return axes;
}

void disturb(Random& random, std::vector<Axis>& axes) {
  Axis& axis = axes[random.between(0, std::ssize(axes) - 1)];
  switch (random.between(0, 15)) {
    case 0:
    case 1:
      --axis.size;
      break;
    case 2:
    case 3:
      axis.size += random.between(1, 3);
      break;
    case 4:
      axis.stride += random.pick({-1, 1, 4});
      break;
    case 5:
      axis.stride *= random.pick({-1, 0, 2});
      break;
    case 6:
      axes.push_back({random.between(1, 3), 0});
      [[fallthrough]];
    case 7:
    case 8:
      random.shuffle(axes);
      break;
    case 9:
      axes.front().size += std::abs(axes.front().stride);
      break;
    default:
      break;
  }
}

Dtype dtype_of_size(std::int64_t size) {
  if (size == 1) return Dtype::int8;
  if (size == 2) return Dtype::float16;
  return size == 4 ? Dtype::float32 : Dtype::float64;
}

}  // namespace

WalkedLaunch random_launch(Random& random, std::span<const ParameterKind> parameters) {
  WalkedLaunch launch{.seed = random.bits(), .step_limit = max_steps};
  const int axes = random.pick({1, 1, 1, 2, 2, 3});
  for (int axis = 0; axis < axes; ++axis) {
    launch.grid[axis] = random.between(1, axes == 1 ? 5 : 5 - axes);
    launch.block[axis] = axes == 1 ? random.pick({1, 2, 3, 4, 7, 8, 12, 16, 32, 33, 64})
                                   : random.between(1, axes == 2 ? 8 : 4);
  }
  Numbers related{launch.grid[0], launch.block[0], launch.grid[0] * launch.block[0],
                  launch.grid[1] * launch.block[1]};
  for (const ParameterKind kind : parameters) {
    if (kind == ParameterKind::pointer) {
      // Far apart, so that no two views overlap.
      const std::int64_t base = (std::ssize(launch.arguments) + 1) << 40;
      const std::int64_t shift = random.one_in(8) ? random.pick({1, 2, 4, 4, 8, 8}) : 0;
      launch.arguments.push_back(random.one_in(30) ? 0 : base + shift);
      continue;
    }
    const std::int64_t scalar = random_scalar(random, related);
    launch.arguments.push_back(scalar);
    if (scalar > 0 && scalar < 100) related.insert(related.end(), 2, scalar);
  }
  return launch;
}

View random_view_near(Random& random, const WalkedLaunch& launch, const Walk& walk,
                      std::size_t pointer) {
  std::vector<Touch> touches;
  std::ranges::copy_if(walk.touches, std::back_inserter(touches),
                       [&](const Touch& touch) { return touch.pointer == pointer; });
  std::int64_t size = touches.empty() ? 4 : std::ranges::min(touches, {}, &Touch::align).align;
  if (size > 8) size = 4;
  if (random.one_in(20)) size = random.pick({1, 2, 4, 8});

  Numbers elements;
  for (const Touch& touch : touches) {
    constexpr std::int64_t far = 1 << 20;
    if (touch.offset < -far || touch.offset > far || touch.width < 0 || touch.width > far) continue;
    elements.push_back(touch.offset / size);
    elements.push_back((touch.offset + touch.width - 1) / size);
  }
  std::vector<Axis> axes = fit(elements, random_strides(random, launch));
  disturb(random, axes);

  Dims shape;
  Dims strides;
  std::int64_t room = max_elements;
  for (const Axis& axis : axes) {
    shape.push_back(std::min(axis.size, room));
    strides.push_back(axis.stride);
    room /= std::clamp<std::int64_t>(axis.size, 1, room);
  }
  return testing::paper(shape, strides, dtype_of_size(size), launch.arguments[pointer]);
}

}  // namespace strideguard::oracle
