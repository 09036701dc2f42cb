#include "prove/linearize.hpp"

// The part of the Linearizer that serves a size range. Each of the range's variables is an atom,
// and the scalars and the grid are affine expressions in those. The proof lets every thread have
// its own value for each atom, so what it shows holds for any one value that they all share.
//
// For example, with n = 16 v, the mask `512 b + 4 t < n` is `4 v - 1 - 128 b - t >= 0`. A tensor
// of n floats ends at byte 64 v, and adding 16 times the mask to `2048 b + 16 t - 64 v` leaves -16.

namespace strideguard::ir {

void Linearizer::add_sizes() {
  for (const SizeRange::Variable& variable : range_->variables)
    sizes_.push_back(
        space_.add({.kind = Atom::Kind::size, .range = {variable.low, variable.high}}));
  for (std::size_t axis = 0; axis < launch_.grid.size(); ++axis) {
    const Formula& blocks = range_->formulas[axis];
    if (!blocks.varies()) continue;
    grid_limits_.push_back(
        space_.tightened(space_.sum(value_of(blocks), block_id(axis), -1).plus(-1)));
  }
}

Affine Linearizer::value_of(const Formula& formula) {
  if (!formula.varies()) return Affine::of(formula.at(0));
  const Affine whole = space_.times(sizes_[formula.variable], formula.factor);
  const Affine tiles =
      space_.divide(whole.plus(formula.tile - 1 - formula.less), formula.tile).quotient;
  return space_.times(tiles, formula.per_tile);
}

const Formula* Linearizer::formula_of(const Node& leaf) const {
  if (range_ == nullptr) return nullptr;
  const bool is_integer =
      leaf.op == Op::scalar && launch_.arguments[leaf.value].kind == Argument::Kind::integer;
  if (!is_integer && leaf.op != Op::grid_size) return nullptr;
  const Formula& formula = range_->formulas[is_integer ? range_->starts[leaf.value] : leaf.value];
  return formula.varies() ? &formula : nullptr;
}

bool Linearizer::depends_on_sizes(Id id) const {
  const auto varies = [&](Id each) { return formula_of(expressions_[each]) != nullptr; };
  return range_ != nullptr && std::ranges::any_of(expressions_.cone({id}), varies);
}

Affine Linearizer::integer(std::size_t argument) {
  const Formula* formula = formula_of({.op = Op::scalar, .value = narrowed(argument)});
  return formula != nullptr ? value_of(*formula) : Affine::of(launch_.arguments[argument].integer);
}

Affine Linearizer::shortfall(std::size_t pointer) {
  const View& view = *launch_.arguments[pointer].view;
  for (int axis = 0; range_ != nullptr && axis < view.rank(); ++axis) {
    const Formula& size = range_->formulas[range_->starts[pointer] + axis];
    if (!size.varies()) continue;
    const std::int64_t most = view.shape()[axis];
    const std::int64_t step =
        view.is_contiguous() ? view.bytes() / most : view.strides()[axis] * view.element_size();
    return space_.times(value_of(size).plus(-most), -step);
  }
  return {};
}

bool Linearizer::has_varying_strides(std::size_t pointer) const {
  const View& view = *launch_.arguments[pointer].view;
  for (int axis = 0; range_ != nullptr && axis < view.rank(); ++axis) {
    const Formula& stride = range_->formulas[range_->starts[pointer] + view.rank() + axis];
    if (view.shape()[axis] > 1 && stride.varies()) return true;
  }
  return false;
}

/// An index times a multiple of a variable, as a row's number times a pitch that varies.
std::optional<Affine> Linearizer::times_size(Id id, const Affine& index, const Affine& size) {
  if (size.terms.size() != 1 || size.constant != 0 ||
      space_[size.terms[0].atom].kind != Atom::Kind::size)
    return std::nullopt;
  const std::int64_t step = index.divisor();
  const Affine first = space_.shrunk(index, step);
  const Affine second = space_.affine_of(size.terms[0].atom);
  const Affine product =
      bounded(id, Wide{first.low()} * (first.low() < 0 ? second.high() : second.low()),
              Wide{first.high()} * (first.high() < 0 ? second.low() : second.high()), 1,
              {.kind = Atom::Kind::product, .first = first, .second = second});
  return space_.times(product, narrowed(Wide{step} * size.terms[0].factor));
}

Affine Linearizer::without_sizes(const Affine& affine) const {
  using Kind = Atom::Kind;
  const auto is_of_sizes = [&](AtomId atom) {
    const Kind kind = space_[atom].kind;
    return kind != Kind::variable && kind != Kind::thread_bit && kind != Kind::select &&
           kind != Kind::bounded && kind != Kind::open;
  };
  Affine rest = affine;
  for (const Term& term : sizes_.empty() ? std::span<const Term>() : affine.terms) {
    if (std::ranges::all_of(space_.atoms_in(space_.affine_of(term.atom)), is_of_sizes))
      rest = space_.without(rest, term.atom);
  }
  return rest;
}

}  // namespace strideguard::ir
