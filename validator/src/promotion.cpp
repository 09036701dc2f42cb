#include <algorithm>
#include <utility>

#include <strideguard/promotion.hpp>

namespace strideguard {
namespace {

/// PyTorch counts packed 4-bit floats as floating too.
bool is_floating(Dtype dtype) {
  return info(dtype).kind == DtypeKind::floating || dtype == Dtype::float4_e2m1fn_x2;
}
bool is_complex(Dtype dtype) { return info(dtype).kind == DtypeKind::complex; }

/// Float8s and what is not a plain number promote with nothing but themselves.
bool stands_alone(const DtypeInfo& type) {
  return !type.is_number() || (type.kind == DtypeKind::floating && type.size == 1);
}

bool is_wide_unsigned(const DtypeInfo& type) {
  return type.kind == DtypeKind::unsigned_integer && type.size > 1;
}

/// The smallest floating or complex type whose parts hold both formats.
std::optional<Dtype> holding_both(DtypeKind kind, detail::FloatFormat a, detail::FloatFormat b) {
  const auto found = std::ranges::find_if(dtype_table, [&](const DtypeInfo& row) {
    return row.kind == kind &&
           row.format.exponent_bits >= std::max(a.exponent_bits, b.exponent_bits) &&
           row.format.mantissa_bits >= std::max(a.mantissa_bits, b.mantissa_bits);
  });
  return found->dtype;
}

/// `lower` is of operands that count for less than those of `higher`.
std::optional<Dtype> combine(Dtype higher, Dtype lower) {
  if (is_complex(higher)) return higher;
  if (is_complex(lower)) {
    if (!is_floating(higher)) return lower;
    if (stands_alone(info(higher))) return std::nullopt;
    return holding_both(DtypeKind::complex, info(higher).format, {});
  }
  if (is_floating(higher)) return higher;
  return higher == Dtype::boolean || is_floating(lower) ? promote_types(higher, lower) : higher;
}

}  // namespace

std::optional<Dtype> promote_types(Dtype a, Dtype b) {
  if (a == b) return a;
  // In the order of their kinds: bool, signed, unsigned, floating, complex.
  const auto [low, high] = std::minmax({info(a), info(b)}, [](const auto& x, const auto& y) {
    return std::pair(x.kind, x.size) < std::pair(y.kind, y.size);
  });
  if ((is_wide_unsigned(low) || is_wide_unsigned(high)) && high.dtype == Dtype::float4_e2m1fn_x2) {
    return high.dtype;
  }
  if (stands_alone(low) || stands_alone(high)) return std::nullopt;
  if ((is_wide_unsigned(low) || is_wide_unsigned(high)) && high.kind != DtypeKind::floating) {
    return std::nullopt;
  }
  if (low.kind >= DtypeKind::floating) return holding_both(high.kind, low.format, high.format);
  if (low.kind == DtypeKind::signed_integer && high.kind == DtypeKind::unsigned_integer) {
    return low.size > 1 ? low.dtype : Dtype::int16;
  }
  return high.dtype;
}

std::optional<Dtype> result_type(std::span<const Argument> operands) {
  detail::Promotion promotion;
  for (const Argument& operand : operands) promotion.add(operand);
  return promotion.result();
}

namespace detail {

void Promotion::add(const Argument& operand) {
  switch (operand.kind) {
    case Argument::Kind::tensor:
      return join(operand.view->rank() > 0 ? tensors_ : rank_zero_, operand.view->dtype());
    case Argument::Kind::boolean:
      return join(scalars_, Dtype::boolean);
    case Argument::Kind::integer:
      return join(scalars_, Dtype::int64);
    case Argument::Kind::real:
      return join(scalars_, Dtype::float32);  // PyTorch's default dtype.
    default:
      return;
  }
}

void Promotion::join(std::optional<Dtype>& so_far, Dtype dtype) {
  so_far = promote_types(so_far.value_or(dtype), dtype);
  failed_ = failed_ || !so_far;
}

std::optional<Dtype> Promotion::result() const {
  if (failed_) return std::nullopt;
  std::optional<Dtype> result;
  for (const std::optional<Dtype>& higher : {scalars_, rank_zero_, tensors_}) {
    if (!higher) continue;
    result = result ? combine(*higher, *result) : higher;
    if (!result) break;
  }
  return result;
}

}  // namespace detail
}  // namespace strideguard
