#include <algorithm>
#include <bit>
#include <map>

#include <strideguard/contract.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>

namespace strideguard {
namespace {

using detail::concat;
using Names = std::map<std::string, std::size_t>;

/// What is wrong with one parameter; Contract adds which one.
template <class... Words>
InvalidArgument malformed(const Words&... words) {
  return InvalidArgument(detail::printable(concat(words...)));
}

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_word = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           static_cast<unsigned char>(c) >= 0x80;
  };
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_word);
}

void require_power_of_two(std::string_view key, std::int64_t bytes) {
  if (bytes <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(bytes))) {
    throw malformed(key, " must be a power of two, not ", bytes);
  }
}

void resolve_shape(std::vector<Extent>& shape, Names& slots) {
  if (std::ranges::count_if(shape, &Extent::is_ellipsis) > 1) {
    throw malformed("a shape can hold \"...\" only once");
  }
  for (Extent& extent : shape) {
    if (extent.size && *extent.size < 0) throw malformed("size ", *extent.size, " is negative");
    if (extent.size || extent.is_ellipsis()) continue;
    if (!is_identifier(extent.name)) {
      throw malformed("\"", extent.name, "\" in its shape is neither a name nor \"...\"");
    }
    extent.slot = static_cast<int>(slots.try_emplace(extent.name, slots.size()).first->second);
    if (extent.slot >= Contract::max_shape_names) {
      throw malformed("shapes can use at most ", Contract::max_shape_names, " names");
    }
  }
}

void resolve_tensor(Parameter& parameter, Names& slots) {
  require_power_of_two("align", parameter.align);
  require_power_of_two("pitch_align", parameter.layout.pitch_align);
  if (parameter.overwrites && parameter.role != Role::out) {
    throw malformed("only an output can be marked overwrites");
  }
  if (!parameter.shape) return;
  resolve_shape(*parameter.shape, slots);
  parameter.open_shape = std::ranges::any_of(*parameter.shape, &Extent::is_ellipsis);
  parameter.listed_axes =
      static_cast<int>(parameter.shape->size()) - (parameter.open_shape ? 1 : 0);
}

void resolve_derived(Parameter& parameter, const Names& tensors) {
  if (parameter.of.empty()) throw malformed("it names no tensor");
  if (parameter.scale < 1) throw malformed("scale must be positive, not ", parameter.scale);
  parameter.sources.clear();
  for (const std::string& name : parameter.of) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) throw malformed("there is no tensor \"", name, "\"");
    parameter.sources.push_back(found->second);
  }
  if (parameter.name.empty()) {
    parameter.name = concat(parameter.role == Role::size ? "size_of(" : "stride_of(",
                            parameter.of.front(), ", ", parameter.axis, ")");
  }
}

}  // namespace

Contract::Contract(std::string kernel, std::vector<Parameter> parameters)
    : kernel_(std::move(kernel)), parameters_(std::move(parameters)) {
  const auto for_each_parameter = [this](const auto& resolve) {
    for (std::size_t position = 0; position < parameters_.size(); ++position) {
      Parameter& parameter = parameters_[position];
      try {
        resolve(parameter, position);
      } catch (const InvalidArgument& error) {
        throw malformed("contract of ", kernel_, ", parameter ",
                        parameter.name.empty() ? concat(position) : parameter.name, ": ",
                        error.what());
      }
    }
  };

  Names declared;
  Names tensors;
  Names slots;
  for_each_parameter([&](Parameter& parameter, std::size_t position) {
    const bool named = !parameter.name.empty() && !parameter.is_derived();
    if (named && !declared.try_emplace(parameter.name, position).second) {
      throw malformed("the name is used twice");
    }
    if (!parameter.is_tensor()) return;
    if (named) tensors.emplace(parameter.name, position);
    resolve_tensor(parameter, slots);
  });
  for_each_parameter([&](Parameter& parameter, std::size_t) {
    if (parameter.is_derived()) resolve_derived(parameter, tensors);
    const auto slot = slots.find(parameter.name);
    const bool in_a_shape = parameter.role == Role::scalar && slot != slots.end();
    parameter.slot = in_a_shape ? static_cast<int>(slot->second) : -1;
  });
}

}  // namespace strideguard
