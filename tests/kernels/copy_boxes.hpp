#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <vector>

#include "copy/gpu/boxes.hpp"
#include "support/layouts.hpp"

// What the tests of copies and of conversions need to run boxes on little inputs, and on the host.

namespace strideguard::testing {

inline detail::tuning::Boxes random_box_tuning(Random& random) {
  detail::tuning::Boxes tuning;
  tuning.threads.fill(random.pick({32, 128, 256}));
  tuning.min_boxes = 1 << 30;
  tuning.min_bytes = random.pick({256, 1024, 4096, 32'000});
  tuning.bytes_per_trial = random.pick({1, 1 << 24});
  tuning.max_halo_percent = random.pick({0, 60, 100});
  tuning.max_period = random.pick({8, 1024});
  tuning.min_sectored_bytes = random.pick({1, 512});
  return tuning;
}

/// Loops stand in for the threads.
template <class Copy>
void run_boxes_on_host(const detail::BoxPlan& plan, const Copy& copy) {
  ASSERT_LE(plan.shared_bytes(), 48 << 10) << "more than every GPU gives a block";
  for (detail::NarrowIndex block = 0; block < plan.boxes(); ++block) {
    std::vector<std::byte> shared(plan.shared_bytes(), std::byte{0xA5});
    const detail::Box box = copy.locate(block, shared.data());
    for (int i = 0; i < plan.threads; ++i) copy.list_source_runs(box, i);
    for (int i = 0; i < plan.threads; ++i) copy.read(box, i);
    for (int i = 0; i < plan.threads; ++i) copy.write(box, i);
  }
}

}  // namespace strideguard::testing
