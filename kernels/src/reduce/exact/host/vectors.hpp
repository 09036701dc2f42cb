// What the vector code of one instruction set shares. Highway includes this once for each
// instruction set, so the guard toggles.
#if defined(STRIDEGUARD_HOST_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEGUARD_HOST_VECTORS
#undef STRIDEGUARD_HOST_VECTORS
#else
#define STRIDEGUARD_HOST_VECTORS
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "reduce/exact/host/tile_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using Vector = hn::Vec<Doubles>;

inline constexpr int lanes = static_cast<int>(hn::MaxLanes(Doubles()));
static_assert(lanes <= tuning::host_max_lanes);

/// The kernels that the table in gather_simd.cpp takes from other files.
TileKernels::Add add_plain;
TileKernels::Add add_compensated;
TileKernels::Fold fold;
TileKernels::Settle settle;

/// Calls a template lambda with the dtype as its argument.
template <class Function>
HWY_INLINE void with_float_dtype(Dtype dtype, const Function& function) {
  switch (dtype) {
    case Dtype::float16:
      return function.template operator()<Dtype::float16>();
    case Dtype::bfloat16:
      return function.template operator()<Dtype::bfloat16>();
    case Dtype::float32:
      return function.template operator()<Dtype::float32>();
    default:
      return function.template operator()<Dtype::float64>();
  }
}

/// Loads a vector of values as doubles. Nothing is rounded, so any rounding mode will do.
template <Dtype Type>
HWY_INLINE Vector load_widened(const std::byte* at) {
  const hn::Rebind<float, Doubles> floats;
  if constexpr (Type == Dtype::float64) {
    return hn::LoadU(Doubles(), reinterpret_cast<const double*>(at));
  } else if constexpr (Type == Dtype::float32) {
    return hn::PromoteTo(Doubles(), hn::LoadU(floats, reinterpret_cast<const float*>(at)));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
  } else if constexpr (Type == Dtype::float16) {
    const hn::Rebind<hwy::float16_t, Doubles> halves;
    const auto values = hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(at));
    return hn::PromoteTo(Doubles(), hn::PromoteTo(floats, values));
#endif
  } else {
    const hn::Rebind<std::uint16_t, Doubles> halves;
    const hn::Rebind<std::uint32_t, Doubles> words;
    const auto codes =
        hn::PromoteTo(words, hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(at)));
    const auto at_the_top = hn::BitCast(floats, hn::ShiftLeft<16>(codes));
    if constexpr (Type == Dtype::bfloat16) return hn::PromoteTo(Doubles(), at_the_top);
    // Without an instruction for it, Highway leaves float16's infinities and NaN undefined. So this
    // moves the fields, and mends the bias.
    const auto fields = hn::ShiftLeft<13>(hn::And(codes, hn::Set(words, 0x7FFF)));
    const auto size = hn::Mul(hn::BitCast(floats, fields), hn::Set(floats, 0x1p112F));
    const auto top_exponent =
        hn::IfThenElseZero(hn::Ge(size, hn::Set(floats, 0x1p16F)), hn::Inf(floats));
    return hn::PromoteTo(Doubles(), hn::CopySignToAbs(hn::Or(size, top_exponent), at_the_top));
  }
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
