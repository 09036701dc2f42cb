#pragma once

#include <vector>

// For the files that Highway compiles once for each instruction set. It goes before Highway's own
// headers. Highway's dispatch is not used, since that would need its shared library.

// Every x86 with fused multiply-add has AVX2; the rest take the portable code. AVX3_DL adds
// nothing that is used here, and Highway 1.0.3 does not compile where -march makes it the baseline.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)
#include <hwy/detect_targets.h>

namespace strideguard::detail {

/// Calls those makers that are not null and that this processor can run, best first. The result is
/// never destroyed, since static destructors may use it.
template <class Kernels>
const std::vector<Kernels>& make_usable([[maybe_unused]] Kernels (*avx512)(),
                                        [[maybe_unused]] Kernels (*avx2)(), Kernels (*portable)()) {
  auto* const usable = new std::vector<Kernels>;
#if HWY_ARCH_X86
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (has_avx512 && avx512 != nullptr) usable->push_back(avx512());
  if (has_avx2 && avx2 != nullptr) usable->push_back(avx2());
#endif
  usable->push_back(portable());
  return *usable;
}

}  // namespace strideguard::detail

/// make_usable(), for a function that each instruction set's namespace has.
#define STRIDEGUARD_MAKE_USABLE(maker)                 \
  make_usable<decltype(HWY_STATIC_DISPATCH(maker)())>( \
      HWY_CHOOSE_AVX3(maker), HWY_CHOOSE_AVX2(maker), &HWY_STATIC_DISPATCH(maker))
