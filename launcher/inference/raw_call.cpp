#include "raw_call.hpp"

#include <cstring>

#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

namespace strideguard::detail {
namespace {

using Kind = ir::Formal::Kind;

ir::Field place_of(const ir::Summary& summary, const ir::Formal& formal) {
  return formal.field.value_or(
      ir::Field{static_cast<std::size_t>(&formal - summary.parameters.data()), 0});
}

bool is_declared(const Parameter* parameter) {
  return parameter != nullptr && parameter->is_tensor() && !parameter->inferred;
}

}  // namespace

std::vector<Parameter> with_any_layout(std::span<const Parameter> parameters) {
  std::vector<Parameter> relaxed(parameters.begin(), parameters.end());
  for (Parameter& each : relaxed) {
    if (each.inferred) each.layout.kind = Layout::Kind::strided;
  }
  return relaxed;
}

std::vector<std::size_t> raw_formals(const ir::Summary& summary, const Call& call,
                                     std::size_t given) {
  std::vector<std::size_t> raw;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const ir::Formal& formal = summary.parameters[i];
    const bool is_described = !formal.field && i < call.size() &&
                              (call.parameters[i].is_tensor() || call.parameters[i].value_type);
    if (!is_described && place_of(summary, formal).position < given &&
        (formal.kind == Kind::pointer || formal.kind == Kind::integer))
      raw.push_back(i);
  }
  return raw;
}

RawCall::RawCall(const ir::Summary& summary, std::span<const std::size_t> raw, const Call& own,
                 Values values, std::span<const Held> held)
    : summary_(summary), raw_(raw), own_(own), values_(values), held_(held) {
  arguments_.reserve(own.size() + raw.size() + held.size());
  addresses_.reserve(arguments_.capacity());
  arguments_.assign(own.arguments.begin(), own.arguments.end());
  addresses_.assign(values.by_argument, values.by_argument + own.size());
  for (const std::size_t i : raw) {
    const ir::Formal& formal = summary.parameters[i];
    const auto [position, offset] = place_of(summary, formal);
    void* address =
        addresses_.emplace_back(static_cast<char*>(values.by_parameter[position]) + offset);
    std::uint64_t bits = 0;
    std::memcpy(&bits, address, formal.bits / 8);
    arguments_.push_back(formal.kind == Kind::pointer
                             ? pointer_at(reinterpret_cast<const void*>(bits))
                             : Argument(ir::wrapped(bits, formal.bits)));
  }
  // A view that no raw pointer is of may still be reached, as through a pointer into its middle.
  for (const Held& each : held) {
    const auto is_it = [&](const Argument& other) {
      return other.view != nullptr && same_elements(*other.view, *each.view);
    };
    if (each.view->is_contiguous() || is_declared(each.declared) ||
        std::ranges::any_of(arguments_, is_it))
      continue;
    arguments_.emplace_back(*each.view);
    addresses_.push_back(nullptr);
  }
}

/// Two views may start at one address, as `x` and `x[:, 0]` do. Neither is then taken.
Argument RawCall::pointer_at(const void* address) {
  if (address == nullptr) return {};
  const View* found = nullptr;
  for (const Held& each : held_) {
    if (each.view->data() != address) continue;
    if (found != nullptr && !same_elements(*found, *each.view))
      return Argument(Argument::Kind::opaque);
    if (found == nullptr) found = each.view;
  }
  return found != nullptr ? Argument(*found) : Argument(Argument::Kind::opaque);
}

void RawCall::add_to(Key& key) const {
  for (const Argument& each : std::span(arguments_).subspan(own_.size()))
    key.add(each.view == nullptr
                ? -1
                : std::ranges::find(held_, each.view, &Held::view) - held_.begin());
}

std::string RawCall::name_of(const ir::Formal& formal) const {
  const auto [position, offset] = place_of(summary_, formal);
  const bool is_named = position < own_.size() && !own_.parameters[position].name.empty();
  const std::string whole =
      is_named ? own_.parameters[position].name
               : concat(own_.size() > 0 ? "argument " : "the kernel's argument ", position);
  return formal.field ? concat("byte ", offset, " of ", whole) : concat("the value of ", whole);
}

std::shared_ptr<const JudgedContract> RawCall::contract() const {
  std::vector<Parameter> parameters = with_any_layout(own_.parameters);
  std::vector<ir::Trust> trust;
  for (const Parameter& each : own_.parameters)
    trust.push_back(is_declared(&each) ? ir::Trust::layout : ir::Trust::none);
  std::vector<InferredCode::Place> places(summary_.parameters.size());
  for (std::size_t i = 0; i < std::min(own_.size(), summary_.arity()); ++i) places[i].second = i;

  for (const std::size_t i : raw_) {
    const ir::Formal& formal = summary_.parameters[i];
    const auto held = std::ranges::find(held_, arguments_[parameters.size()].view, &Held::view);
    const Parameter* declared = held != held_.end() ? held->declared : nullptr;
    places[i].second = parameters.size();
    trust.push_back(is_declared(declared) ? ir::Trust::layout : ir::Trust::none);
    Parameter parameter{.name = name_of(formal)};
    if (formal.kind == Kind::pointer) {
      parameter.role = formal.is_written ? Role::inout : Role::in;
      parameter.layout.kind = Layout::Kind::strided;
      parameter.optional = parameter.inferred = true;
      parameter.shared = formal.is_shared;
    }
    if (declared != nullptr) {
      // Its own contract has held it to the rest.
      if (!declared->name.empty() &&
          std::ranges::count(parameters, declared->name, &Parameter::name) == 0)
        parameter.name = declared->name;
      parameter.policy = declared->policy;
      parameter.host_memory = declared->host_memory;
      parameter.peer_memory = declared->peer_memory;
      parameter.shared |= declared->shared;
    }
    parameters.push_back(std::move(parameter));
  }
  // The kernel's code says nothing of these, so they have to be contiguous, and cannot be staged.
  while (parameters.size() < arguments_.size()) {
    parameters.push_back({.name = concat("held tensor ", parameters.size()),
                          .role = Role::in,
                          .shared = true,
                          .inferred = true});
    trust.push_back(ir::Trust::none);
  }
  return std::make_shared<const JudgedContract>(std::move(parameters),
                                                InferredCode(summary_, places, std::move(trust)));
}

std::optional<std::string> RawCall::find_unknown_pointer() const {
  for (std::size_t i = 0; i < raw_.size(); ++i) {
    const ir::Formal& formal = summary_.parameters[raw_[i]];
    const std::size_t position = place_of(summary_, formal).position;
    const bool is_meant = position < own_.size() && own_.parameters[position].role == Role::scalar;
    if (arguments_[own_.size() + i].kind == Argument::Kind::opaque &&
        (formal.is_read || formal.is_written) && !is_meant)
      return name_of(formal);
  }
  return std::nullopt;
}

}  // namespace strideguard::detail
