#include <strideguard/layout.hpp>

#include "prove/launch_context.hpp"

// Recognises launches whose result does not depend on the order of the elements in memory. A flat
// walk over a transposed tensor is usually a mistake, but it is right if the kernel is elementwise
// and all its operands are transposed alike.
//
// The method is dependence analysis: each dependence of a store on a load must have a distance of 0
// elements, unless the load is of a one-element tensor. The operands must also be dense in one
// order, and each must be walked to its last element.
//
// For example, let x and out both be [250, 8] with strides (1, 250), and let i cover 0..1999.
// `out[i] = 2 * x[i]` is right in any order. `out[i] = x[i ^ 1]` is not, since it swaps neighbours
// along axis 0 where a contiguous tensor has them along axis 1.

namespace strideguard::ir {
namespace {

bool have_one_order(const View& a, const View& b) {
  if (a.is_contiguous() && b.is_contiguous()) return true;
  if (a.shape() != b.shape()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (detail::stride_matters(a, axis) && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

/// Whether, for every thread, the stored and the loaded byte are in elements at the same position
/// in their tensors' memory.
bool stays_in_place(LaunchContext& context, const Dependence& dependence) {
  const auto element_at = [&](std::size_t number, std::int64_t byte) -> std::optional<Affine> {
    const Access& access = context.summary.accesses[number];
    const Affine offset = context.linearizer().value(access.offset);
    const std::int64_t size = context.view(access.pointer)->element_size();
    if (offset.is_open || offset.step() % size != 0) return std::nullopt;
    return context.space().shrunk(offset.plus(byte), size);
  };
  for (const std::size_t number : {dependence.store, dependence.load}) {
    if (context.linearizer().truth(context.summary.accesses[number].condition) == false)
      return true;
    if (context.view(context.summary.accesses[number].pointer) == nullptr) return false;
  }
  if (context.view(context.summary.accesses[dependence.load].pointer)->count() == 1) return true;
  const std::optional<Affine> stored = element_at(dependence.store, dependence.stored_byte);
  return stored && stored == element_at(dependence.load, dependence.loaded_byte);
}

}  // namespace

bool is_order_free(LaunchContext& context) {
  const Summary& summary = context.summary;
  if (!summary.dependences || summary.has_hidden_pointers) return false;
  const View* model = nullptr;
  std::vector<std::size_t> operands;
  bool writes_an_operand = false;
  for (std::size_t pointer = 0; pointer < summary.parameters.size(); ++pointer) {
    const View* view = context.view(pointer);
    if (!summary.parameters[pointer].escape.empty()) return false;
    if (view == nullptr || view->count() == 1 || context.accesses(pointer).empty()) continue;
    if (model == nullptr) model = view;
    if (!detail::is_dense(*view) || view->byte_range().begin < 0 || !have_one_order(*model, *view))
      return false;
    operands.push_back(pointer);
    writes_an_operand |= summary.parameters[pointer].is_written;
  }
  const auto is_in_place = [&](const Dependence& each) { return stays_in_place(context, each); };
  // Each operand must be walked to its end, since the elements that a shorter walk leaves out would
  // depend on the order.
  return writes_an_operand && std::ranges::all_of(*summary.dependences, is_in_place) &&
         std::ranges::all_of(operands,
                             [&](std::size_t pointer) { return reaches_end(context, pointer); });
}

}  // namespace strideguard::ir
