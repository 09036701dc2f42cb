// Highway includes this once for each instruction set, so the guard toggles.
#if defined(STRIDEGUARD_HOST_LOAD_WIDENED) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEGUARD_HOST_LOAD_WIDENED
#undef STRIDEGUARD_HOST_LOAD_WIDENED
#else
#define STRIDEGUARD_HOST_LOAD_WIDENED
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include <strideguard/dtype.hpp>

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;

/// A vector of float16, bfloat16 or float32 values. Nothing is rounded, so any rounding mode will
/// do.
template <Dtype Type>
HWY_INLINE hn::Vec<Doubles> load_widened(const std::byte* at) {
  const hn::Rebind<float, Doubles> floats;
  if constexpr (Type == Dtype::float32) {
    return hn::PromoteTo(Doubles(), hn::LoadU(floats, reinterpret_cast<const float*>(at)));
  } else {
    const hn::Rebind<std::uint16_t, Doubles> halves;
    const hn::Rebind<std::uint32_t, Doubles> words;
    const auto codes =
        hn::PromoteTo(words, hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(at)));
    const auto at_the_top = hn::BitCast(floats, hn::ShiftLeft<16>(codes));
    if constexpr (Type == Dtype::bfloat16) return hn::PromoteTo(Doubles(), at_the_top);
    // Highway leaves float16's infinities and NaN undefined. Move the fields, and mend the bias.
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
