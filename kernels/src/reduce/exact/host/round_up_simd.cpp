// Highway compiles this file once for each instruction set. It needs -frounding-math, without which
// a compiler may take one of the two sums for the negative of the other.

#include "reduce/exact/host/round_up_simd.hpp"

#include <array>
#include <cstring>

#include "common/host_tuning.hpp"
#include "common/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/round_up_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/load_widened.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Doubles>;

/// Products are exact as doubles, so it makes no difference whether the multiply-adds are fused.
template <Dtype Type, bool IsDot>
HWY_INLINE void add_vector(const std::byte* x, const std::byte* y, int at, Vector& sum,
                           Vector& negated) {
  const Vector left = load_widened<Type>(x + at);
  if constexpr (IsDot) {
    const Vector right = load_widened<Type>(y + at);
    sum = hn::MulAdd(left, right, sum);
    negated = hn::NegMulAdd(left, right, negated);
  } else {
    sum = hn::Add(sum, left);
    negated = hn::Sub(negated, left);
  }
}

HWY_INLINE double total(Vector a, Vector b, Vector c, Vector d) {
  return hn::GetLane(hn::SumOfLanes(Doubles(), hn::Add(hn::Add(a, b), hn::Add(c, d))));
}

template <Dtype Type, bool IsDot>
UpwardSums sum_as(const std::byte* x, const std::byte* y, int count) {
  // Eight running sums hide the latency of two pipelines.
  constexpr int unrolled = 4;
  constexpr int element_bytes = info(Type).size;
  const int vector_bytes = static_cast<int>(hn::Lanes(Doubles())) * element_bytes;
  const int batch_bytes = unrolled * vector_bytes;
  const Vector zero = hn::Zero(Doubles());
  Vector sum0 = zero, sum1 = zero, sum2 = zero, sum3 = zero;
  Vector negated0 = zero, negated1 = zero, negated2 = zero, negated3 = zero;
  const auto add_batch = [&](const std::byte* xs, const std::byte* ys, int at) HWY_ATTR {
    add_vector<Type, IsDot>(xs, ys, at, sum0, negated0);
    add_vector<Type, IsDot>(xs, ys, at + vector_bytes, sum1, negated1);
    add_vector<Type, IsDot>(xs, ys, at + 2 * vector_bytes, sum2, negated2);
    add_vector<Type, IsDot>(xs, ys, at + 3 * vector_bytes, sum3, negated3);
  };

  const int bytes = count * element_bytes;
  int at = 0;
  for (; at + batch_bytes <= bytes; at += batch_bytes) {
    for (int line = 0; line < batch_bytes; line += tuning::cache_line_bytes) {
      __builtin_prefetch(x + at + line + tuning::host_prefetch_bytes);
      if constexpr (IsDot) __builtin_prefetch(y + at + line + tuning::host_prefetch_bytes);
    }
    add_batch(x, y, at);
  }
  if (at < bytes) {
    using Batch = std::array<std::byte, hn::MaxLanes(Doubles()) * element_bytes * unrolled>;
    alignas(float) Batch last_x{};
    alignas(float) Batch last_y{};
    std::memcpy(last_x.data(), x + at, bytes - at);
    if constexpr (IsDot) std::memcpy(last_y.data(), y + at, bytes - at);
    add_batch(last_x.data(), last_y.data(), 0);
  }
  return {total(sum0, sum1, sum2, sum3), total(negated0, negated1, negated2, negated3)};
}

template <Dtype Type>
UpwardSums sum_of(const std::byte* x, const std::byte* y, int count) {
  return y != nullptr ? sum_as<Type, true>(x, y, count) : sum_as<Type, false>(x, y, count);
}

UpwardSums sum(const std::byte* x, const std::byte* y, Dtype dtype, int count) {
  switch (dtype) {
    case Dtype::float16:
      return sum_of<Dtype::float16>(x, y, count);
    case Dtype::bfloat16:
      return sum_of<Dtype::bfloat16>(x, y, count);
    default:
      return sum_of<Dtype::float32>(x, y, count);
  }
}

[[maybe_unused]] UpwardKernels kernels() { return {hwy::TargetName(HWY_TARGET), sum}; }

}  // namespace
}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strideguard::detail {

std::span<const UpwardKernels> upward_kernels() {
  static const auto& usable = STRIDEGUARD_MAKE_USABLE(kernels);
  return usable;
}

}  // namespace strideguard::detail
#endif
