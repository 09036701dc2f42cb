
#include <strideguard/ir/inference.hpp>

#include "summary/parameters.hpp"

// Drafts a contract from a summary alone, for a kernel that will be launched without the judge.
// Loads and stores give each tensor's role, and the scalars that multiply its indices its layout.
// A draft claims only what every launch needs that the judge calls safe and that walks the whole
// tensor. The code does not show which axis a stride is of, so the caller may state that.
//
//   x[i]                                        is contiguous, or `same_order` if it is elementwise
//   x[row * p + col]                            has a last stride of 1
//   the same, where p is stated as stride(0)    is dense from axis 1
//   x[i * p + j * q]                            is strided

namespace strideguard::ir {
namespace {

/// An offset as `index * step + constant`.
struct Scaling {
  Id index;
  std::int64_t step = 1;
};

Scaling scaling_of(const Expressions& expressions, Id offset) {
  Scaling scaling{offset};
  while (true) {
    const Node& node = expressions[scaling.index];
    const auto number =
        operand_count(node.op) == 2 ? expressions.constant_in(node.operands[1]) : std::nullopt;
    constexpr std::int64_t widest = 32;
    if (!number || *number < 0 || scaling.step > widest) return scaling;
    if (node.op == Op::multiply && *number <= widest) {
      scaling.step *= *number;
    } else if (node.op == Op::shift_left && *number <= widest) {
      scaling.step <<= *number;
    } else {
      return scaling;
    }
    scaling.index = node.operands[0];
  }
}

/// Whether each stored value depends only on loads at the same index, and no index has a pitch.
bool may_be_elementwise(const Summary& summary) {
  const auto stays = [&](const Dependence& each) {
    const Scaling stored = scaling_of(summary.expressions, summary.accesses[each.store].offset);
    const Access& load = summary.accesses[each.load];
    const bool is_one_number = summary.expressions.constant_in(load.offset) == 0;
    constexpr std::int64_t lane = 4;
    return is_one_number ||
           (stored.index == scaling_of(summary.expressions, load.offset).index &&
            (load.width <= 2 * lane || each.stored_byte / lane == each.loaded_byte / lane));
  };
  const auto escapes = [](const Formal& formal) { return !formal.escape.empty(); };
  return summary.dependences && summary.pitches.empty() &&
         std::ranges::none_of(summary.parameters, escapes) &&
         std::ranges::all_of(*summary.dependences, stays);
}

/// Whether every offset is one signed 32-bit index of single elements.
bool has_narrow_index(const Summary& summary, std::size_t pointer) {
  return std::ranges::all_of(summary.accesses, [&](const Access& access) {
    const auto [index, step] = scaling_of(summary.expressions, access.offset);
    const Node& node = summary.expressions[index];
    const bool is_narrow =
        node.op == Op::sign_extend && summary.expressions[node.operands[0]].bits == 32;
    return access.pointer != pointer || (is_narrow && step == access.width && step <= 4);
  });
}

/// The layout for these axes, whose strides the kernel is given. It moves along the rest by itself.
Layout layout_given(std::vector<int> axes) {
  std::ranges::sort(axes);
  if (axes == std::vector{-2}) return {Layout::Kind::rows};
  const bool are_leading = axes.front() == 0 && axes.back() + 1 == std::ssize(axes);
  return are_leading ? Layout{Layout::Kind::dense_from, axes.back() + 1}
                     : Layout{Layout::Kind::unit_stride};
}

/// Sets a tensor's layout, and the roles of the scalars that may be its strides.
void draft_layout(const Summary& summary, std::size_t pointer, std::span<const Origin> origins,
                  std::vector<Parameter>& parameters) {
  Parameter& tensor = parameters[pointer];
  std::vector<int> axes;
  bool has_unknown_stride = false;
  bool moves_by_itself = summary.parameters[pointer].has_plain_index;
  for (const Pitch& pitch : summary.pitches) {
    if (pitch.pointer != pointer) continue;
    const Origin& origin = origins[pitch.scalar];
    if (!summary.parameters[pitch.scalar].only_addresses ||
        origin.kind == Origin::Kind::no_stride) {
      moves_by_itself = true;
    } else if (origin.kind != Origin::Kind::stride || pitch.scalar >= parameters.size()) {
      has_unknown_stride = true;
    } else {
      Parameter& stride = parameters[pitch.scalar];
      stride.role = Role::stride;
      stride.axis = axes.emplace_back(origin.axis);
      stride.scale = origin.scale;
      stride.of.push_back(tensor.name);
    }
  }
  if (axes.empty() && !has_unknown_stride) {
    tensor.layout = {may_be_elementwise(summary) ? Layout::Kind::same_order
                                                 : Layout::Kind::contiguous};
  } else if (!moves_by_itself) {
    tensor.layout = {Layout::Kind::strided};
  } else if (!has_unknown_stride) {
    tensor.layout = layout_given(axes);
  } else {
    tensor.layout = {summary.parameters[pointer].has_plain_index ? Layout::Kind::unit_stride
                                                                 : Layout::Kind::strided};
  }
}

/// Gives a role to each integer that is not yet known for a stride. It is a scalar only if it
/// cannot be one, since a repair leaves a scalar as it is.
void draft_integers(const Summary& summary, std::span<const Origin> origins,
                    std::vector<Parameter>& parameters) {
  std::vector<Id> offsets;
  offsets.reserve(summary.accesses.size());
  for (const Access& access : summary.accesses) offsets.push_back(access.offset);
  const bool is_blind = std::ranges::any_of(
      summary.parameters, [](const Formal& formal) { return !formal.escape.empty(); });
  std::vector<bool> may_move(summary.parameters.size(), is_blind);
  for (const Id id : summary.expressions.cone(offsets)) {
    if (summary.expressions[id].op == Op::scalar) may_move[summary.expressions[id].value] = true;
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Parameter& parameter = parameters[i];
    if (summary.parameters[i].kind != Formal::Kind::integer || parameter.role != Role::scalar)
      continue;
    if (origins[i].kind == Origin::Kind::stride && origins[i].tensors[0] < parameters.size()) {
      parameter.role = Role::stride;
      parameter.of = {parameters[origins[i].tensors[0]].name};
      parameter.axis = origins[i].axis;
      parameter.scale = origins[i].scale;
    } else if (may_move[i] && origins[i].kind != Origin::Kind::no_stride) {
      parameter.role = Role::undeclared;
    }
  }
}

}  // namespace

std::vector<Parameter> plain_parameters(const Summary& summary,
                                        std::span<const std::string> names) {
  std::vector<Parameter> parameters;
  for (const Formal& formal : summary.parameters) {
    Parameter& parameter =
        parameters.emplace_back(Parameter{.name = names[parameters.size()], .role = Role::scalar});
    if (formal.kind != Formal::Kind::pointer) continue;
    parameter.role = !formal.is_written ? Role::in : formal.is_read ? Role::inout : Role::out;
    parameter.layout.kind = Layout::Kind::strided;
    parameter.shared = formal.is_shared;
    parameter.inferred = true;
  }
  return parameters;
}

Contract infer_roles(const Summary& summary, std::span<const std::string> names) {
  std::vector<Parameter> parameters = plain_parameters(summary, names);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    // Any tensor may stand in for one that the kernel never touches.
    const bool is_used = summary.parameters[i].is_read || summary.parameters[i].is_written;
    if (!is_used) parameters[i] = {.name = names[i], .role = Role::scalar};
    parameters[i].optional = is_used;
    parameters[i].host_memory = parameters[i].peer_memory = is_used;
  }
  return {summary.kernel, std::move(parameters)};
}

Contract infer_contract(const Summary& summary, std::span<const std::string> names,
                        std::span<const Origin> origins) {
  std::vector<Parameter> parameters = plain_parameters(summary, names);
  parameters.resize(summary.arity());
  for (std::size_t pointer = 0; pointer < parameters.size(); ++pointer) {
    const Formal& formal = summary.parameters[pointer];
    if (formal.kind == Formal::Kind::aggregate) parameters[pointer].role = Role::undeclared;
    if (formal.kind != Formal::Kind::pointer) continue;
    Parameter& tensor = parameters[pointer];
    const bool is_used = formal.is_read || formal.is_written;
    tensor.optional = !is_used || formal.matters;  // A pointer that is tested may be null.
    if (!is_used) continue;
    draft_layout(summary, pointer, origins, parameters);
    // A kernel that tests a pointer may make its widest accesses only if that is aligned.
    if (!formal.matters) tensor.align = formal.align;
    // An alignment of 16 bytes is taken for a vector access, so each row must start on a vector.
    if (constexpr std::int64_t vector = 16;
        tensor.align >= vector && tensor.layout.kind == Layout::Kind::rows)
      tensor.layout.pitch_align = tensor.align;
    if (formal.escape.empty() && has_narrow_index(summary, pointer)) tensor.index_bits = 32;
  }
  draft_integers(summary, origins, parameters);
  // The judge allows work in place, which a contract file has to declare.
  for (Parameter& written : parameters) {
    for (const Parameter& other : parameters) {
      if (written.is_written() && other.is_tensor() && &other != &written)
        written.may_alias.push_back(other.name);
    }
  }
  return {summary.kernel, std::move(parameters)};
}

}  // namespace strideguard::ir
