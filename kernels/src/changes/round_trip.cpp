#include <algorithm>
#include <cstring>
#include <optional>

#include <strideguard/detail/round_trip.hpp>

#include "changes/plan.hpp"
#include "common/executors.hpp"
#include "common/tuning.hpp"
#include "copy/host/copy.hpp"

namespace strideguard::detail {
namespace {

/// Up to this size, reading the original twice on a GPU costs less than a second launch.
constexpr std::int64_t max_twinned_bytes = 1 << 20;

/// The view at an address that stands for any aligned one.
View at_aligned_address(const View& view, Device device) {
  void* const aligned = reinterpret_cast<void*>(std::uintptr_t{1} << 62);
  return {aligned, view.dtype(), view.shape(), view.strides(), device};
}

/// The view twice along a new first axis.
View twice(const View& view, std::int64_t step) {
  Dims shape{2};
  Dims strides{step};
  for (const std::int64_t size : view.shape()) shape.push_back(size);
  for (const std::int64_t stride : view.strides()) strides.push_back(stride);
  return {view.data(), view.dtype(), shape, strides, view.device()};
}

void run(Device device, const CopyPlan& plan, Stream stream) {
  if (device == Device::host()) {
    copy_on_host(plan);
  } else {
    copy_on_gpu(plan, stream);
  }
}

}  // namespace

struct RoundTrip::Plans {
  /// A plan, and how far its two ends lie from the addresses of their views.
  struct MovableCopy {
    MovableCopy(const View& destination, const View& source)
        : plan(plan_copy(destination, source)),
          to(plan.destination - static_cast<const std::byte*>(destination.data())),
          from(plan.source - static_cast<const std::byte*>(source.data())) {}

    CopyPlan& between(void* destination, const void* source) {
      plan.destination = static_cast<std::byte*>(destination) + to;
      plan.source = static_cast<const std::byte*>(source) + from;
      return plan;
    }

    CopyPlan plan;
    std::int64_t to;
    std::int64_t from;
  };

  Device device;
  std::int64_t dense_bytes = 0;  ///< Of the copy, or 0 if it has gaps.
  /// It fills the copy and the baseline as two slices of one view. Its last axis leads from one to
  /// the other, and that stride is set for each trip.
  bool is_twinned = false;
  std::optional<MovableCopy> in{};
  std::optional<MovableCopy> to_baseline{};
  std::optional<MovableCopy> out{};
  std::optional<ChangesPlan> changes{};
};

RoundTrip::RoundTrip(Device device, const View& original, const View& given, bool has_baseline) {
  const View copy = at_aligned_address(given, original.device());
  Plans plans{.device = device,
              .dense_bytes = copy.is_contiguous() ? copy.bytes() : 0,
              .is_twinned = has_baseline && copy.bytes() <= max_twinned_bytes};
  if (plans.is_twinned) {
    // The gap keeps the new axis from merging with the others.
    const std::int64_t distance = round_up(copy.byte_range().size() + 1, tuning::vector_bytes);
    plans.in.emplace(twice(copy, distance / copy.element_size()), twice(original, 0));
  } else {
    plans.in.emplace(copy, original);
    if (has_baseline) plans.to_baseline.emplace(copy, copy);
  }
  if (has_baseline) {
    plans.changes = plan_changes(device, original, copy, copy);
  } else {
    plans.out.emplace(original, copy);
  }
  plans_ = std::make_shared<Plans>(std::move(plans));
}

void RoundTrip::copy_in(const Memory& memory, Stream stream) const {
  Plans& plans = *plans_;
  if (plans.is_twinned) {
    const auto [low, high] = std::minmax({memory.copy, memory.baseline}, std::less<>());
    CopyPlan& both = plans.in->between(low, memory.original);
    both.axes.back().strides[CopyPlan::to] = static_cast<std::int64_t>(
        reinterpret_cast<std::uintptr_t>(high) - reinterpret_cast<std::uintptr_t>(low));
    return run(plans.device, both, stream);
  }
  run(plans.device, plans.in->between(memory.copy, memory.original), stream);
  if (plans.to_baseline)
    run(plans.device, plans.to_baseline->between(memory.baseline, memory.copy), stream);
}

void RoundTrip::write_back(const Memory& memory, Stream stream) const {
  Plans& plans = *plans_;
  if (plans.out) return run(plans.device, plans.out->between(memory.original, memory.copy), stream);
  const bool is_host = plans.device == Device::host();
  // Most copies are only read, and on the host one pass over their bytes shows that.
  if (is_host && plans.dense_bytes > 0 &&
      std::memcmp(memory.copy, memory.baseline, plans.dense_bytes) == 0)
    return;
  ChangesPlan& moved = *plans.changes;
  moved.changes.destination = static_cast<std::byte*>(memory.original);
  moved.changes.source = static_cast<const std::byte*>(memory.copy);
  moved.changes.baseline = static_cast<const std::byte*>(memory.baseline);
  if (is_host) {
    copy_changes_on_host(moved);
  } else {
    copy_changes_on_gpu(moved, stream);
  }
}

}  // namespace strideguard::detail
