#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <set>

#include <strideguard/contract.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>

namespace strideguard {
namespace {

using detail::concat;
using detail::excerpt;
using detail::SizeExpression;
using Names = std::map<std::string, std::size_t>;

/// What is wrong with one parameter; Resolver adds which one.
template <class... Words>
InvalidArgument malformed(const Words&... words) {
  return InvalidArgument(detail::printable(concat(words...)));
}

void require_power_of_two(std::string_view key, std::int64_t bytes) {
  if (bytes <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(bytes))) {
    throw malformed(key, " must be a power of two, not ", bytes);
  }
}

template <class Range>
std::string suggestion(std::string_view name, const Range& known) {
  return detail::did_you_mean(name, std::vector<std::string_view>(known.begin(), known.end()));
}

std::vector<std::size_t> positions_of(std::string_view key, const std::vector<std::string>& names,
                                      std::string_view noun, const Names& known) {
  std::vector<std::size_t> positions;
  for (const std::string& name : names) {
    const auto found = known.find(name);
    if (found == known.end()) {
      throw malformed("there is no ", noun, " ", excerpt(name), " for \"", key, "\"",
                      suggestion(name, std::views::keys(known)));
    }
    positions.push_back(found->second);
  }
  return positions;
}

/// Checks declarations, and turns their names into positions and slots.
class Resolver {
 public:
  static std::vector<Parameter> resolve(const std::string& kernel,
                                        std::vector<Parameter> parameters) {
    Resolver resolver;
    for (const auto pass : {&Resolver::declare, &Resolver::link}) {
      for (std::size_t position = 0; position < parameters.size(); ++position) {
        Parameter& parameter = parameters[position];
        try {
          (resolver.*pass)(parameter, position);
        } catch (const InvalidArgument& error) {
          throw malformed("contract of ", kernel, ", parameter ",
                          parameter.name.empty() ? concat(position) : parameter.name, ": ",
                          error.what());
        }
      }
    }
    return parameters;
  }

 private:
  void declare(Parameter& parameter, std::size_t position) {
    if (!parameter.name.empty() && !parameter.is_derived()) {
      if (!operands_.try_emplace(parameter.name, position).second) {
        throw malformed("the name is used twice");
      }
      if (parameter.is_tensor()) tensors_.emplace(parameter.name, position);
    }
    if (names_a_size(parameter)) given_sizes_.insert(parameter.name);
    if (!parameter.dtype_variable.empty()) {
      parameter.dtype_slot = slot_of(parameter.dtype_variable, dtype_slots_);
      if (parameter.is_tensor()) given_dtypes_.insert(parameter.dtype_variable);
    }
    if (parameter.is_tensor()) declare_tensor(parameter);
  }

  void declare_tensor(Parameter& parameter) {
    require_power_of_two("align", parameter.align);
    require_power_of_two("pitch_align", parameter.layout.pitch_align);
    if (parameter.index_bits != 32 && parameter.index_bits != 64) {
      throw malformed("index_bits must be 32 or 64, not ", parameter.index_bits);
    }
    if (parameter.overwrites && parameter.role != Role::out) {
      throw malformed("only an output can be marked overwrites");
    }
    if (!parameter.shape) {
      if (parameter.broadcast) throw malformed("broadcast needs a shape to broadcast to");
      return;
    }
    const auto ellipses = std::ranges::count_if(*parameter.shape, &Extent::is_ellipsis);
    if (ellipses > 1) throw malformed("a shape can hold \"...\" only once");
    parameter.open_shape = ellipses == 1;
    parameter.listed_axes = static_cast<int>(std::ssize(*parameter.shape) - ellipses);
    for (Extent& extent : *parameter.shape) {
      if (!extent.is_ellipsis()) {
        declare_extent(extent);
        continue;
      }
      parameter.before_ellipsis = static_cast<int>(&extent - parameter.shape->data());
      declare_ellipsis(extent.text, parameter);
    }
  }

  void declare_ellipsis(const std::string& text, Parameter& parameter) {
    const std::string name = text.substr(0, text.size() - 3);
    if (!name.empty() && SizeExpression::parse(name).steps.front().name != name)
      throw malformed("only a name can stand before \"...\", and not ", excerpt(name));
    parameter.ellipsis_slot = name == "_" ? -1 : slot_of(text, ellipsis_slots_);
  }

  void declare_extent(Extent& extent) {
    if (extent.text.starts_with('-')) {
      throw malformed("size ", excerpt(extent.text), " is negative; a name stands for any size");
    }
    extent.expression = SizeExpression::parse(extent.text);
    for (SizeExpression::Step& step : extent.expression.steps) {
      if (step.name.empty()) continue;
      step.slot = slot_of(step.name, size_slots_);
      if (step.slot >= Contract::max_shape_names) {
        throw malformed("shapes can use at most ", Contract::max_shape_names, " names");
      }
      if (extent.expression.relation == SizeExpression::Relation::equal) {
        given_sizes_.insert(step.name);
      }
    }
  }

  void link(Parameter& parameter, std::size_t) {
    const auto slot = size_slots_.find(parameter.name);
    const bool in_a_shape = names_a_size(parameter) && slot != size_slots_.end();
    parameter.slot = in_a_shape ? static_cast<int>(slot->second) : -1;
    if (parameter.is_derived()) return link_derived(parameter);

    parameter.sources = positions_of("promote", parameter.promote, "argument", operands_);
    parameter.aliases = positions_of("may_alias", parameter.may_alias, "tensor", tensors_);
    parameter.shape_sources = positions_of("same_shape", parameter.same_shape, "tensor", tensors_);
    if (parameter.dtype_slot >= 0 && !given_dtypes_.contains(parameter.dtype_variable)) {
      throw malformed("no tensor has the dtype ", excerpt(parameter.dtype_variable),
                      suggestion(parameter.dtype_variable, given_dtypes_));
    }
    if (!parameter.shape) return;
    for (const Extent& extent : *parameter.shape) {
      for (const SizeExpression::Step& step : extent.expression.steps) {
        if (step.name.empty() || given_sizes_.contains(step.name)) continue;
        throw malformed("nothing gives a size to ", excerpt(step.name), " in its shape",
                        suggestion(step.name, given_sizes_));
      }
    }
  }

  void link_derived(Parameter& parameter) const {
    if (parameter.of.empty()) throw malformed("\"of\" names no tensor");
    if (parameter.scale < 1) throw malformed("scale must be positive, not ", parameter.scale);
    parameter.sources = positions_of("of", parameter.of, "tensor", tensors_);
    if (!parameter.name.empty()) return;
    parameter.name =
        concat(parameter.is_count             ? "count_of("
               : parameter.role == Role::size ? "size_of("
                                              : "stride_of(",
               parameter.of.front(),
               parameter.axis == Parameter::every_axis ? "" : concat(", ", parameter.axis), ")");
  }

  static bool names_a_size(const Parameter& parameter) {
    return parameter.role == Role::scalar || parameter.role == Role::size;
  }

  static int slot_of(const std::string& name, Names& slots) {
    return static_cast<int>(slots.try_emplace(name, slots.size()).first->second);
  }

  Names operands_;
  Names tensors_;
  Names size_slots_;
  Names ellipsis_slots_;
  Names dtype_slots_;
  std::set<std::string> given_sizes_;
  std::set<std::string> given_dtypes_;
};

}  // namespace

Contract::Contract(const std::string& kernel, std::vector<Parameter> parameters)
    : Contract(Resolved{}, kernel, Resolver::resolve(kernel, std::move(parameters))) {}

Contract::Contract(Resolved, std::string kernel, std::vector<Parameter> parameters)
    : kernel_(std::move(kernel)),
      parameters_(std::move(parameters)),
      fast_check_(parameters_),
      has_lists_(std::ranges::any_of(parameters_, &Parameter::list)) {}

std::vector<std::string> Contract::warnings() const {
  std::map<std::string, int> uses;
  for (const Parameter& parameter : parameters_) {
    if (parameter.slot >= 0) ++uses[parameter.name];
    for (const Extent& extent : parameter.shape.value_or(std::vector<Extent>{})) {
      if (extent.is_ellipsis() && extent.text != "...") ++uses[extent.text];
      for (const SizeExpression::Step& step : extent.expression.steps) ++uses[step.name];
    }
  }
  uses.erase("");
  std::vector<std::string> sentences;
  for (const auto& [name, count] : uses) {
    if (count > 1 || name.starts_with('_')) continue;
    std::vector<std::string_view> others(std::views::keys(uses).begin(),
                                         std::views::keys(uses).end());
    std::erase(others, name);
    sentences.push_back(detail::printable(
        concat("contract of ", kernel_, ": the name ", excerpt(name),
               " is used only once, so it checks nothing", detail::did_you_mean(name, others),
               " If that is meant, write ", excerpt("_" + name), ".")));
  }
  return sentences;
}

}  // namespace strideguard
