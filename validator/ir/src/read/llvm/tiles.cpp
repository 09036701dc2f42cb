#include "read/llvm/tiles.hpp"

// Besides the access to each element, a copy gets one to the start of each row that it touches.
// That one is aligned to 16 bytes, as the engine needs the base and the strides to be.

namespace strideguard::ir {

std::int64_t add_counted_loop(Summary& summary, Id times) {
  const Id one = summary.expressions.constant(64, 1);
  summary.loops.push_back({.tests = {{LoopTest::Relation::below, false, one, one, times}}});
  return std::ssize(summary.loops) - 1;
}

std::vector<Access> tile_accesses(const TileCopy& copy, const Descriptor& descriptor,
                                  Translator& translator, Summary& summary) {
  constexpr std::int64_t row_alignment = 16;
  Expressions& built = summary.expressions;
  const auto widened = [&](const llvm::Value* source) {
    const Id own = translator.value(source, copy.instruction->getParent());
    return built.resized(Op::sign_extend, own, 64);
  };
  const Id zero = built.constant(64, 0);
  Access element{.kind = copy.kind,
                 .width = descriptor.element_size,
                 .align = descriptor.element_size,
                 .offset = zero,
                 .condition = built.constant(1, 1)};
  Access row_start = element;
  row_start.align = row_alignment;
  for (std::size_t axis = descriptor.axes.size(); axis-- > 0;) {
    const auto& [size, stride, box] = descriptor.axes[axis];
    const Id corner = widened(copy.corner[axis]);
    const auto is_inside = [&, limit = widened(size)](Id index) {
      const Id is_not_before = built.negation(built.binary(Op::signed_less, index, zero));
      return built.both(is_not_before, built.binary(Op::signed_less, index, limit));
    };
    if (axis == 0) {
      const Id is_at_start = built.both(built.binary(Op::equal, corner, zero), is_inside(zero));
      row_start.offset = element.offset;
      row_start.condition = built.both(element.condition, is_at_start);
    }
    Id index = corner;
    if (box > 1) {
      const std::int64_t loop = add_counted_loop(summary, built.constant(64, box));
      index = built.binary(Op::add, corner, built.leaf(Op::counter, 64, loop));
      element.condition = built.both(element.condition, built.leaf(Op::runs, 1, loop));
    }
    const Id step = axis == 0 ? built.constant(64, descriptor.element_size) : widened(stride);
    element.offset = built.binary(Op::add, element.offset, built.binary(Op::multiply, index, step));
    element.condition = built.both(element.condition, is_inside(index));
  }
  return {element, row_start};
}

}  // namespace strideguard::ir
