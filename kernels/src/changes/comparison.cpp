#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <span>
#include <utility>

#include <strideguard/detail/comparison.hpp>

#include "changes/answers.hpp"
#include "common/portable.hpp"
#include "common/tuning.hpp"

namespace strideguard::detail {
namespace {

/// An idle GPU answers well within this time, and sooner than the driver would report it. After
/// that the driver waits, since it also reports a kernel's fault and obeys the program's policy.
constexpr std::chrono::microseconds max_spin{50};

Answer read(std::uint32_t& answer) {
  return static_cast<Answer>(std::atomic_ref(answer).load(std::memory_order_acquire));
}

}  // namespace

Comparison::Comparison(Device device, const void* copy, const void* baseline, std::int64_t bytes,
                       Stream stream)
    : stream_(stream) {
  if (bytes == 0) return;
  if (device == Device::host()) {
    differs_ = std::memcmp(copy, baseline, bytes) != 0;
    return;
  }
  blocks_ = static_cast<int>(
      std::min<std::int64_t>(ceil_div(bytes, tuning::compared_block_bytes), max_answers));
  answers_ = take_answers();
  std::fill_n(answers_, blocks_, Answer::pending);
  compare_on_gpu(copy, baseline, bytes, answers_, blocks_, stream);
}

bool Comparison::finds_changes() {
  if (answers_ == nullptr) return differs_;
  const auto deadline = std::chrono::steady_clock::now() + max_spin;
  for (std::uint32_t& each : std::span(answers_, blocks_)) {
    while (read(each) == Answer::pending) {
      if (std::chrono::steady_clock::now() > deadline) synchronize(stream_);
    }
    differs_ |= read(each) == Answer::different;
  }
  give_back_answers(std::exchange(answers_, nullptr));
  return differs_;
}

}  // namespace strideguard::detail
