#include "prove/shares.hpp"

// The rule for each operation that is linear. Besides sums and products, those are the forms in
// which LLVM writes an extension: `(x << 32) >> 30` is 4 x, and `x & 0xFFFFFFFF` is x.

namespace strideguard::ir {
namespace {

template <class Change>
Shares each_changed(Shares shares, const Change& change) {
  shares.rest = change(shares.rest);
  for (auto& [stride, share] : shares.by_stride) share = change(share);
  return shares;
}

}  // namespace

Splitter::Splitter(Linearizer& linearizer, const std::vector<bool>& is_stride)
    : linearizer_(linearizer), has_stride_(linearizer.expressions().size()) {
  if (std::ranges::count(is_stride, true) == 0) return;
  for (Id id = 0; id < has_stride_.size(); ++id) {
    const Node& node = linearizer.expressions()[id];
    bool has_stride = node.op == Op::scalar && is_stride[node.value];
    for (int i = 0; i < operand_count(node.op); ++i) has_stride |= has_stride_[node.operands[i]];
    has_stride_[id] = has_stride;
  }
}

const std::optional<Shares>& Splitter::split(Id id) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  return known_[id] = has_stride_[id] ? compute(id) : Shares{.rest = linearizer_.value(id)};
}

template <class Combine>
std::optional<Shares> Splitter::combined(Id left, Id right, const Combine& combine) {
  std::optional<Shares> first = split(left);
  std::optional<Shares> second = split(right);
  if (!first || !second) return std::nullopt;
  for (const auto& [stride, share] : second->by_stride) first->by_stride.try_emplace(stride);
  for (auto& [stride, share] : first->by_stride) share = combine(share, second->by_stride[stride]);
  first->rest = combine(first->rest, second->rest);
  return first;
}

std::optional<Shares> Splitter::product(Id with_strides, const Affine& factor) {
  const std::optional<Shares>& shares = split(with_strides);
  if (!shares) return std::nullopt;
  return each_changed(*shares, [&](const Affine& part) {
    if (factor.is_constant()) return linearizer_.space().times(part, factor.constant);
    if (part.is_constant()) return linearizer_.space().times(factor, part.constant);
    linearizer_.require_one_launch();
    return linearizer_.open(narrowed(Wide{part.divisor()} * factor.divisor()));
  });
}

std::optional<Shares> Splitter::quotient(Id dividend, std::int64_t divisor) {
  const std::optional<Shares>& shares = split(dividend);
  if (!shares) return std::nullopt;
  bool is_whole = true;
  const Shares result = each_changed(*shares, [&](const Affine& part) {
    is_whole &= part.divisor() % divisor == 0;
    return is_whole ? linearizer_.space().shrunk(part, divisor) : part;
  });
  return is_whole ? std::optional(result) : std::nullopt;
}

std::optional<Shares> Splitter::compute(Id id) {
  constexpr std::int64_t max_shift = 60;
  const Node& node = linearizer_.expressions()[id];
  const Space& space = linearizer_.space();
  const Id a = node.operands[0];
  const Id b = node.operands[1];
  const std::int64_t constant =
      operand_count(node.op) == 2 ? linearizer_.expressions().constant_in(b).value_or(-1) : -1;
  const bool can_shift = constant >= 0 && constant <= max_shift;
  if (node.bits < 32) return std::nullopt;
  switch (node.op) {
    case Op::scalar:
      return Shares{
          .by_stride = {{node.value, Affine::of(units_.try_emplace(node.value, 1).first->second)}}};
    case Op::zero_extend:
    case Op::sign_extend:
    case Op::truncate:
      return split(a);
    case Op::add:
    case Op::subtract:
      return combined(a, b, [&](const Affine& left, const Affine& right) {
        return linearizer_.with_remainders(space.sum(left, right, node.op == Op::add ? 1 : -1));
      });
    case Op::multiply:
      if (has_stride_[a] && has_stride_[b]) return std::nullopt;
      return has_stride_[a] ? product(a, linearizer_.value(b)) : product(b, linearizer_.value(a));
    case Op::shift_left:
      return can_shift ? product(a, Affine::of(Wide{1} << constant)) : std::nullopt;
    case Op::shift_right:
    case Op::signed_shift_right:
      return can_shift ? quotient(a, std::int64_t{1} << constant) : std::nullopt;
    case Op::divide:
    case Op::signed_divide:
      return constant > 0 ? quotient(a, constant) : std::nullopt;
    case Op::bit_and:
      return constant == UINT32_MAX ? split(a) : std::nullopt;
    case Op::select:
      if (has_stride_[a]) return std::nullopt;
      if (const std::optional<bool> known = linearizer_.truth(a))
        return split(*known ? b : node.operands[2]);
      return combined(b, node.operands[2], [&](const Affine& if_true, const Affine& if_false) {
        return linearizer_.choice(a, if_true, if_false);
      });
    default:
      return std::nullopt;
  }
}

}  // namespace strideguard::ir
