#pragma once

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/inferred.hpp>

namespace strideguard::detail {

/// A launch that is only judged, and never run, has no backend.
inline const Wording& wording_of(const Launch& launch) {
  static constexpr Wording of_none;
  return launch.function.backend != nullptr ? launch.function.backend->wording() : of_none;
}

/// The origin of an argument. A declaration beats what the source has found.
inline Origin origin_at(const Launch& launch, std::size_t position) {
  const Parameter& parameter = launch.call.parameters[position];
  if (parameter.role == Role::stride)
    return {Origin::Kind::stride, parameter.sources, parameter.axis, parameter.scale};
  if (parameter.role == Role::scalar || parameter.role == Role::size)
    return {Origin::Kind::no_stride};
  if (const Argument& given = launch.call.arguments[position]; given.stride_of >= 0)
    return {
        Origin::Kind::stride, {static_cast<std::size_t>(given.stride_of)}, given.axis, given.scale};
  return launch.origins != nullptr ? launch.origins->by_position.at(position) : Origin{};
}

/// The call's arguments, with the strides and sizes that it leaves out.
inline std::vector<Argument> filled_in(const Call& call) {
  std::vector<Argument> given(call.arguments.begin(), call.arguments.end());
  for (std::size_t position = 0; position < given.size(); ++position) {
    if (given[position].kind != Argument::Kind::absent || !call.parameters[position].is_derived())
      continue;
    if (const Derived derived = derive(call, position); derived.has_value())
      given[position] = derived.value;
  }
  return given;
}

/// A launch in the judge's terms, which has the arguments in the order of the IR's parameters.
class InferredCode::Translation {
 public:
  Translation(const InferredCode& code, const Launch& launch, Questions questions = Questions::both)
      : code_(code) {
    std::vector<std::size_t> number_at(launch.call.size());
    for (const auto& [name, position] : code.places_) {
      if (position) number_at[*position] = names_.size();
      names_.push_back(name.empty() && position ? launch.call.name(*position) : name);
      origins_.push_back(position ? origin_at(launch, *position) : Origin{});
      trust_.push_back(position ? code.trust_[*position] : ir::Trust::none);
    }
    for (Origin& origin : origins_) {
      for (std::size_t& tensor : origin.tensors) tensor = number_at[tensor];
    }
    arguments_ = translate(filled_in(launch.call));
    const Extents& grid = launch.config.grid;
    const Extents& block = launch.config.block;
    const std::optional<std::int64_t>& threads = code.summary_.threads;
    judged = {.grid = {grid.x * code.summary_.blocks_per_program, grid.y, grid.z},
              .block = threads ? ir::Triple{*threads, 1, 1} : ir::Triple{block.x, block.y, block.z},
              .arguments = arguments_,
              .constants = arguments_.size() - code.summary_.parameters.size(),
              .origins = origins_,
              .names = names_,
              .trust = trust_,
              .wants_bounds = questions != Questions::layouts,
              .wants_layouts = questions != Questions::bounds,
              .is_from_cpp = &wording_of(launch) == &cpp_wording};
  }
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;

  /// An address that is passed as an integer is opaque, and so is a float that the code takes as
  /// bits.
  std::vector<Argument> translate(std::span<const Argument> given) const {
    std::vector<Argument> arguments;
    for (const auto& [name, position] : code_.places_) {
      const std::span<const ir::Formal> formals = code_.summary_.parameters;
      const auto wants = [&](ir::Formal::Kind kind) {
        return arguments.size() < formals.size() && formals[arguments.size()].kind == kind;
      };
      const Argument::Kind kind = position ? given[*position].kind : Argument::Kind::opaque;
      const bool is_known =
          wants(ir::Formal::Kind::pointer)
              ? kind == Argument::Kind::tensor || kind == Argument::Kind::absent
              : position && (!wants(ir::Formal::Kind::integer) || kind != Argument::Kind::real);
      arguments.push_back(is_known ? given[*position] : Argument(Argument::Kind::opaque));
    }
    return arguments;
  }

  ir::Launch judged;

 private:
  const InferredCode& code_;
  std::vector<std::string> names_;
  std::vector<Origin> origins_;
  std::vector<ir::Trust> trust_;
  std::vector<Argument> arguments_;
};

}  // namespace strideguard::detail
