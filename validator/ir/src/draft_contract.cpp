
#include <strideguard/ir/inference.hpp>

#include "summary/parameters.hpp"

// Drafts a contract from a summary alone, for a kernel that will be launched without the judge.
// This is specification inference by pattern matching: loads and stores give each tensor's role,
// and the scalars that multiply its indices suggest its layout.
//
//   x[i]               is contiguous
//   x[row * p + col]   has the layout `rows`, and p is the stride of axis -2
//   x[i * p + j * q]   is strided with 2 axes, p is the stride of axis 0, and q that of axis 1
//
// With no launch to compare them with, the axes are a guess that a person must check.

namespace strideguard::ir {
namespace {

/// Guesses a tensor's layout, and marks the scalars that are its strides. They are taken to come in
/// the order of their axes, as x.stride() gives them.
void guess_layout(const Summary& summary, std::size_t pointer, std::vector<Parameter>& parameters) {
  std::vector<std::size_t> strides;
  bool has_size_for_pitch = false;
  for (const Pitch& pitch : summary.pitches) {
    if (pitch.pointer != pointer) continue;
    const bool is_stride = pitch.counts_elements && summary.parameters[pitch.scalar].only_addresses;
    if (is_stride) strides.push_back(pitch.scalar);
    has_size_for_pitch |= !is_stride;
  }
  Parameter& tensor = parameters[pointer];
  tensor.layout = {};
  if (strides.empty()) return;

  const int count = static_cast<int>(strides.size());
  const bool has_unit_axis = summary.parameters[pointer].has_plain_index;
  int axis = 0;
  if (has_size_for_pitch) {
    tensor.layout = {Layout::Kind::dense_from, count};
  } else if (has_unit_axis && count == 1) {
    tensor.layout.kind = Layout::Kind::rows;
    axis = -2;
  } else {
    // The kernel has no stride for any further axis, so the shape fixes the rank.
    tensor.layout.kind = has_unit_axis ? Layout::Kind::unit_stride : Layout::Kind::strided;
    tensor.shape.emplace(count + (has_unit_axis ? 1 : 0), ">= 0");
  }
  for (const std::size_t scalar : strides) {
    Parameter& stride = parameters[scalar];
    if (stride.role != Role::stride)
      stride = {.name = stride.name, .role = Role::stride, .axis = axis};
    if (stride.axis == axis) stride.of.push_back(tensor.name);
    if (stride.axis != axis++) tensor.layout = {};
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

Contract infer_contract(const Summary& summary, std::span<const std::string> names) {
  std::vector<Parameter> parameters = plain_parameters(summary, names);
  for (std::size_t pointer = 0; pointer < parameters.size(); ++pointer) {
    const Formal& formal = summary.parameters[pointer];
    if (formal.kind != Formal::Kind::pointer) continue;
    Parameter& tensor = parameters[pointer];
    const bool is_used = formal.is_read || formal.is_written;
    tensor.optional = !is_used || formal.matters;  // A pointer that is tested may be null.
    if (!is_used) continue;
    guess_layout(summary, pointer, parameters);
    tensor.align = formal.align;
    // An alignment of 16 bytes is taken for a vector access, so each row must start on a vector.
    if (constexpr std::int64_t vector = 16;
        formal.align >= vector && tensor.layout.kind == Layout::Kind::rows) {
      tensor.layout.pitch_align = formal.align;
    }
    if (formal.has_narrow_offsets) tensor.index_bits = 32;
  }
  return {summary.kernel, std::move(parameters)};
}

}  // namespace strideguard::ir
