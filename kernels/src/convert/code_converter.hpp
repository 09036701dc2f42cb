#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "common/arithmetic.hpp"
#include "convert/floats.hpp"
#include "convert/plan.hpp"
#include "copy/gpu/boxes.hpp"

// Converts several codes at once, to the bits that element.hpp gives one at a time. The two sizes
// are known at compile time and the dtypes only at run time, so one kernel serves every pair of
// dtypes with those sizes. Its threads all take the same branches, once for all their codes.
//
// A complex element is two codes. A real one that becomes complex is read twice.

namespace strideguard::detail {

template <int FromBytes, int ToBytes>
class CodeConverter {
  /// Holds a source's value. It is exact, or else rounds to the destination as that value would.
  using Real = std::conditional_t<ToBytes == 8, double, float>;
  using Bits = std::conditional_t<ToBytes == 8, std::uint64_t, std::uint32_t>;
  static constexpr Bits sign_bit = Bits{1} << (8 * sizeof(Bits) - 1);

 public:
  explicit CodeConverter(const Conversion& conversion)
      : from_kind_(conversion.source_type.kind),
        from_is_integral_(conversion.source_type.is_integral()),
        to_is_integral_(conversion.destination_type.is_integral()),
        decoder_(conversion.source_type.format),
        encoder_(conversion.destination_type.format) {
    const bool negates = conversion.negate_real && !from_is_integral_;
    signs_.fill({~Bits{0}, negates ? sign_bit : 0});
    if (conversion.destination_type.kind == DtypeKind::complex) {
      const bool starts_odd = misalignment(conversion.destination, 2 * ToBytes) != 0;
      signs_[starts_odd ? 0 : 1] = {from_kind_ == DtypeKind::complex ? ~Bits{0} : 0,
                                    conversion.negate_imaginary ? sign_bit : 0};
    }
    changes_signs_ = std::ranges::any_of(
        signs_, [](const Sign& sign) { return sign.kept == 0 || sign.flipped != 0; });
  }

  /// See BoxCopy.
  template <std::size_t Count>
  STRIDEGUARD_HOST_DEVICE auto operator()(const Codes<FromBytes, Count>& codes, int odd) const {
    if (to_is_integral_) return side_by_side<ToBytes>(as_integers(codes));
    std::array<Real, Count> reals = as_reals(codes);
    if (changes_signs_) {
      STRIDEGUARD_UNROLL
      for (std::size_t i = 0; i < Count; ++i) {
        const Sign sign = (i % 2 != 0) == (odd != 0) ? signs_[0] : signs_[1];
        reals[i] = std::bit_cast<Real>((std::bit_cast<Bits>(reals[i]) & sign.kept) ^ sign.flipped);
      }
    }
    return encoder_.template encode<ToBytes>(reals);
  }

 private:
  /// What becomes of a part's bits.
  struct Sign {
    Bits kept;
    Bits flipped;
  };
  using Signed = std::conditional_t<FromBytes == 8, std::int64_t, std::int32_t>;

  STRIDEGUARD_HOST_DEVICE static Signed as_signed(Code<FromBytes> code) {
    if constexpr (FromBytes == 1) return static_cast<std::int8_t>(code);
    if constexpr (FromBytes == 2) return static_cast<std::int16_t>(code);
    return static_cast<Signed>(code);
  }

  /// Gives each integer to `use`, as a signed or an unsigned one.
  template <std::size_t Count, class Use>
  STRIDEGUARD_HOST_DEVICE auto map_integers(const Codes<FromBytes, Count>& codes,
                                            const Use& use) const {
    if (from_kind_ == DtypeKind::signed_integer) {
      return map_each(codes, [&](auto code) { return use(as_signed(code)); });
    }
    if constexpr (FromBytes == 1) {
      if (from_kind_ == DtypeKind::boolean) {
        return map_each(codes, [&](auto code) { return use(std::min(code, 1U)); });
      }
    }
    return map_each(codes, use);
  }

  template <std::size_t Count>
  STRIDEGUARD_HOST_DEVICE Codes<ToBytes, Count> as_integers(
      const Codes<FromBytes, Count>& codes) const {
    if (from_is_integral_) {
      return map_integers(codes, [](auto integer) { return static_cast<Bits>(integer); });
    }
    return map_each(decoder_.template decode<FromBytes>(codes), [&](auto real) {
      return static_cast<Bits>(truncated(changes_signs_ ? -real : real));
    });
  }

  template <std::size_t Count>
  STRIDEGUARD_HOST_DEVICE std::array<Real, Count> as_reals(
      const Codes<FromBytes, Count>& codes) const {
    // A value that is rounded twice is first rounded to odd.
    constexpr bool rounds_again = ToBytes < 4 && FromBytes >= 4;
    if (from_is_integral_) {
      return map_integers(codes, [](auto integer) {
        if constexpr (rounds_again)
          return round_to_odd(integer);
        else
          return static_cast<Real>(integer);
      });
    }
    return map_each(decoder_.template decode<FromBytes>(codes), [](auto real) {
      if constexpr (ToBytes == 8)
        return widen(real);
      else if constexpr (FromBytes < 8)
        return real;
      else if constexpr (rounds_again)
        return round_to_odd(real);
      else
        return narrow(real);
    });
  }

  DtypeKind from_kind_;
  bool from_is_integral_;
  bool to_is_integral_;
  bool changes_signs_;
  std::array<Sign, 2> signs_{};  ///< For words at even and at odd multiples of their size.
  FloatDecoder decoder_;
  FloatEncoder encoder_;
};

/// Calls run(copy) with the BoxCopy that makes a conversion by this plan.
template <class Run>
void with_box_conversion(const BoxPlan& plan, const Conversion& conversion, const Run& run) {
  with_word_type(plan.source_word_bytes, [&]<std::size_t From>(Word<From>) {
    with_word_type(plan.word_bytes, [&]<std::size_t To>(Word<To>) {
      if constexpr (From <= 8 && To <= 8) {
        using Converter = CodeConverter<From, To>;
        run(BoxCopy<From, To, Converter>(plan, Converter(conversion)));
      }
    });
  });
}

}  // namespace strideguard::detail
