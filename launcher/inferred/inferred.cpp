#include <fnmatch.h>

#include <algorithm>

#include <strideguard/detail/inferred.hpp>

namespace strideguard::detail {

InferredCode::InferredCode(ir::Summary summary, const std::vector<Place>& places,
                           std::size_t arguments, std::vector<std::int64_t> constants,
                           const std::vector<std::string>& waivers)
    : summary_(std::move(summary)), constants_(std::move(constants)) {
  if (places.size() != summary_.parameters.size() || !summary_.threads) {
    throw ir::UnreadableIr("its parameters cannot be matched with the kernel's");
  }
  relevant_bits.resize(arguments);
  for (const auto& [name, position] : places) {
    const auto matches = [&](const std::string& glob) {
      return fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
             fnmatch(glob.c_str(), name.substr(0, name.find('.')).c_str(), 0) == 0;
    };
    if (std::ranges::any_of(waivers, matches)) waived_.push_back(name);
    if (position)
      relevant_bits.at(*position) = relevant_bits_of(summary_.parameters[names_.size()]);
    names_.push_back(name);
    positions_.push_back(position);
  }
}

/// What no verdict may depend on is opaque, and so is an address that is passed as an integer.
std::vector<Argument> InferredCode::arguments_of_ir(std::span<const Argument> given) const {
  std::vector<Argument> arguments(names_.size(), Argument(Argument::Kind::opaque));
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (!positions_[i]) continue;
    const ir::Formal& formal = summary_.parameters[i];
    const Argument& argument = given[*positions_[i]];
    if (formal.kind == ir::Formal::Kind::pointer ? argument.view != nullptr : formal.matters) {
      arguments[i] = argument;
    }
  }
  return arguments;
}

ir::Launch InferredCode::launch_of(std::span<const Argument> of_ir, const Extents& grid) const {
  return {{grid.x, grid.y, grid.z}, {*summary_.threads, 1, 1}, of_ir, constants_};
}

Verdicts InferredCode::judge(std::span<const Argument> arguments, const Extents& grid) const try {
  const std::vector<Argument> of_ir = arguments_of_ir(arguments);
  const ir::Launch launch = launch_of(of_ir, grid);
  const ir::Judgement judgement = ir::judge(summary_, launch);
  Verdicts verdicts{.worst = judgement.verdict};
  for (const ir::Ruling& ruling : judgement.rulings) {
    const std::string& name = names_[ruling.argument];
    PointerVerdict& pointer = verdicts.pointers.emplace_back(
        PointerVerdict{.name = name,
                       .verdict = ruling.verdict,
                       .is_gathered = summary_.parameters[ruling.argument].is_gathered,
                       .is_waived = ruling.is_error() && std::ranges::count(waived_, name) > 0});
    if (ruling.verdict == Verdict::safe) continue;
    pointer.finding = ir::to_finding(ruling, launch, name, ir::Addresses::real);
    pointer.finding->argument = positions_[ruling.argument];
  }
  return verdicts;
} catch (const InvalidArgument&) {
  return {};  // An argument is of another kind than its parameter, which the source will report.
}

ir::LaunchContract InferredCode::contract_of_ir(const Call& call, const Extents& grid) const {
  const std::vector<Argument> of_ir = arguments_of_ir(call.arguments);
  return ir::launch_contract(summary_, launch_of(of_ir, grid), names_, waived_);
}

LaunchContract InferredCode::contract_for(const Call& call, const Extents& grid) const {
  const InferredCode* code = this;
  ir::LaunchContract inferred = contract_of_ir(call, grid);
  // This code may lack a stride for being 1, or count on one that 16 divides.
  const bool is_in_doubt =
      !inferred.obstacle.empty() || (has_folded_ones && !inferred.clears_constants);
  const auto other = is_in_doubt && general ? general() : nullptr;
  if (other != nullptr) {
    ir::LaunchContract of_other = other->contract_of_ir(call, grid);
    if (of_other.obstacle.empty())
      std::tie(code, inferred) = std::pair(other.get(), std::move(of_other));
  }
  if (!inferred.obstacle.empty()) return {.obstacle = inferred.obstacle};

  // The call keeps its roles, and whatever else is declared.
  std::vector<Parameter> parameters(call.parameters.begin(), call.parameters.end());
  for (std::size_t position = 0; position < parameters.size(); ++position) {
    Parameter& parameter = parameters[position];
    const auto place = std::ranges::find(code->positions_, position);
    if (place == code->positions_.end()) {
      const bool is_cleared = parameter.role == Role::undeclared && inferred.clears_constants;
      if (is_cleared) parameter.role = Role::scalar;
      continue;
    }
    const Parameter& found = inferred.parameters[place - code->positions_.begin()];
    if (parameter.is_tensor() && found.is_tensor()) {
      parameter.layout = found.layout;
      parameter.align = found.align;
      parameter.shared = found.shared;
    } else if (parameter.role == Role::undeclared && !found.is_tensor()) {
      parameter = found;
      if (parameter.is_derived()) parameter.value_type = Dtype::int64;
    }
  }
  return {.parameters = std::move(parameters)};
}

}  // namespace strideguard::detail
