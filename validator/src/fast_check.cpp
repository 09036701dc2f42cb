#include <algorithm>
#include <atomic>
#include <limits>
#include <map>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/fast_check.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

using Parameters = std::span<const Parameter>;
using TieKind = FastCheck::SizeTie::Kind;

std::uint32_t forbidden_by_layout(const Layout& layout) {
  switch (layout.kind) {
    case Layout::Kind::contiguous:
      return Traits::not_contiguous;
    case Layout::Kind::rows:
      return Traits::not_rows;
    case Layout::Kind::unit_stride:
      return layout.axis == -1 ? Traits::not_unit_stride : Traits::any_view;
    case Layout::Kind::strided:
      return layout.pitch_align > 1 ? Traits::not_unit_stride : 0;
    default:
      return Traits::any_view;
  }
}

std::uint32_t forbidden_by_shape(const Parameter& parameter) {
  if (!parameter.shape) return 0;
  if (parameter.listed_axes >= Traits::high_rank) return Traits::every_rank;
  const std::uint32_t listed = Traits::of_rank(parameter.listed_axes);
  return parameter.open_shape ? listed - 1 : Traits::every_rank & ~listed;
}

FastCheck::Tensor tensor_test(const Parameter& parameter, std::uint32_t position) {
  std::uint32_t forbidden =
      Traits::irregular | forbidden_by_layout(parameter.layout) | forbidden_by_shape(parameter);
  if (parameter.is_written()) forbidden |= Traits::read_only | Traits::may_overlap_itself;
  if (parameter.index_bits == 32) forbidden |= Traits::wide_offsets;
  return {parameter.dtypes.empty() ? ~std::uint64_t{0} : parameter.dtypes.mask(),
          static_cast<std::uint64_t>(parameter.align - 1),
          static_cast<std::uint64_t>(parameter.layout.pitch_align - 1), forbidden, position};
}

FastCheck::Scalar scalar_test(const Parameter& parameter, std::uint32_t position) {
  const FastCheck::Scalar passes_nothing{1, 0, -1, position};
  if (!parameter.dtypes.empty() || parameter.dtype_slot >= 0 || !parameter.promote.empty()) {
    return passes_nothing;
  }
  if (!parameter.value_type) {
    return {INT64_MIN, INT64_MAX, std::numeric_limits<double>::infinity(), position};
  }
  const DtypeInfo& type = info(*parameter.value_type);
  if (type.is_integral()) {
    const IntegerRange range = integer_range(type);
    const auto highest = std::min<std::uint64_t>(range.highest, INT64_MAX);
    return {range.lowest, static_cast<std::int64_t>(highest), -1, position};
  }
  if (type.kind != DtypeKind::floating || type.format.specials != Specials::ieee) {
    return passes_nothing;
  }
  const double largest = largest_finite(type.format);
  const auto whole = static_cast<std::int64_t>(std::min(largest, 0x1p62));
  return {-whole, whole, largest, position};
}

bool is_row_major(const Layout& layout) {
  return layout.kind == Layout::Kind::contiguous || layout.kind == Layout::Kind::rows ||
         layout.kind == Layout::Kind::dense_from ||
         (layout.kind == Layout::Kind::unit_stride && layout.axis == -1);
}

void add_derived(FastCheck& fast_check, Parameters parameters, std::uint32_t position) {
  const Parameter& parameter = parameters[position];
  const FastCheck::Scalar range = scalar_test(parameter, position);
  FastCheck::Derived test{
      .scale = parameter.scale,
      .lowest = range.lowest,
      .highest = range.highest,
      .row_major_pitch = 0,
      .source = {position, parameter.axis},  // No tensor, if it is of an empty list.
      .position = position,
      .bytes = static_cast<std::uint8_t>(info(parameter.value_type.value_or(Dtype::int64)).size),
      .is_size = parameter.role == Role::size,
      .is_count = parameter.is_count,
      .may_broadcast = false,
      .last = false};
  for (const std::size_t source : parameter.sources) {
    test.source.position = static_cast<std::uint32_t>(source);
    const Parameter& tensor = parameters[source];
    test.may_broadcast = tensor.broadcast;
    if (parameter.sources.size() == 1 && is_row_major(tensor.layout))
      test.row_major_pitch = tensor.layout.pitch_align;
    fast_check.derived.push_back(test);
  }
  if (parameter.sources.empty()) fast_check.derived.push_back(test);
  fast_check.derived.back().last = true;
}

// Operands that all have a tensor's dtype promote to it.
void tie_dtypes(FastCheck& fast_check, Parameters parameters) {
  std::vector<std::size_t> group;
  const auto tie = [&](std::size_t a, std::uint32_t b) {
    const DtypeSet dtypes = parameters[b].dtypes;
    if (dtypes.only() && parameters[a].dtypes == dtypes) return;  // Their own tests settle it.
    while (group.size() < parameters.size()) group.push_back(group.size());
    const std::size_t joined = group[a];
    if (joined == group[b]) return;  // Earlier ties settle it.
    std::ranges::replace(group, joined, std::size_t{group[b]});
    fast_check.equal_dtypes.push_back({static_cast<std::uint32_t>(a), b});
  };
  std::map<int, std::uint32_t> first_with_variable;
  for (const FastCheck::Tensor& tensor : fast_check.tensors) {
    const Parameter& parameter = parameters[tensor.position];
    if (parameter.dtype_slot >= 0) {
      const auto [first, added] =
          first_with_variable.try_emplace(parameter.dtype_slot, tensor.position);
      if (!added) tie(first->second, tensor.position);
    }
    for (const std::size_t operand : parameter.sources) {
      if (!parameters[operand].is_tensor()) fast_check.covers_dtypes = false;
      tie(operand, tensor.position);
    }
  }
}

/// Whether two closed shapes say the same of each axis, with names or numbers alone.
bool have_one_shape(const Parameter& a, const Parameter& b) {
  const auto same = [](const Extent& x, const Extent& y) {
    const int slot = x.expression.bare_slot();
    if (slot >= 0) return slot == y.expression.bare_slot();
    const std::optional<std::int64_t> number = x.expression.bare_number();
    return number && number == y.expression.bare_number();
  };
  return a.shape && b.shape && std::ranges::equal(*a.shape, *b.shape, same);
}

/// For a size that a shape names. Only a tensor's own shape can promise that it has the axis.
void tie_to_sources(FastCheck& fast_check, Parameters parameters, const Parameter& size,
                    FastCheck::Axis named) {
  for (const std::size_t source : size.sources) {
    const Parameter& tensor = parameters[source];
    if (size.is_count || !tensor.shape || !find_axis(size.axis, tensor.listed_axes))
      fast_check.covers_shapes = false;
    const FastCheck::Axis own{static_cast<std::uint32_t>(source), size.axis};
    fast_check.equal_sizes.push_back({named, own, 0, TieKind::axis});
  }
}

// Where every axis is just what its shape says, none is broadcast.
void tie_sizes(FastCheck& fast_check, Parameters parameters) {
  std::map<int, FastCheck::Axis> first_with_name;
  for (const FastCheck::Tensor& tensor : fast_check.tensors) {
    const std::optional<std::vector<Extent>>& shape = parameters[tensor.position].shape;
    if (!shape) continue;
    const FastCheck::Tensor& twin =
        *std::ranges::find_if(fast_check.tensors, [&](const FastCheck::Tensor& other) {
          return &other == &tensor ||
                 have_one_shape(parameters[other.position], parameters[tensor.position]);
        });
    if (&twin != &tensor) {
      fast_check.equal_shapes.push_back({twin.position, tensor.position});
      continue;
    }
    int from_the_end = 0;
    for (int place = 0; place < std::ssize(*shape); ++place) {
      const Extent& extent = (*shape)[place];
      const FastCheck::Axis axis{tensor.position, place - from_the_end};
      if (extent.is_ellipsis()) {
        from_the_end = static_cast<int>(shape->size());
      } else if (const std::optional<std::int64_t> number = extent.expression.bare_number()) {
        fast_check.equal_sizes.push_back({axis, {}, *number, TieKind::number});
      } else if (const int slot = extent.expression.bare_slot(); slot >= 0) {
        const auto [first, added] = first_with_name.try_emplace(slot, axis);
        if (!added) fast_check.equal_sizes.push_back({axis, first->second, 0, TieKind::axis});
      } else {
        fast_check.covers_shapes = false;
      }
    }
  }
  for (std::uint32_t position = 0; position < parameters.size(); ++position) {
    const Parameter& parameter = parameters[position];
    if (parameter.slot < 0) continue;
    const auto first = first_with_name.find(parameter.slot);
    if (first == first_with_name.end()) {
      fast_check.covers_shapes = false;
    } else if (parameter.is_derived()) {
      tie_to_sources(fast_check, parameters, parameter, first->second);
    } else {
      fast_check.equal_sizes.push_back({first->second, {position, 0}, 0, TieKind::scalar});
    }
  }
}

void tie_axes(FastCheck& fast_check, Parameters parameters) {
  std::map<int, FastCheck::Axes> first_with_ellipsis;
  for (const FastCheck::Tensor& tensor : fast_check.tensors) {
    const Parameter& parameter = parameters[tensor.position];
    for (const std::size_t source : parameter.shape_sources)
      fast_check.equal_axes.push_back(
          {{static_cast<std::uint32_t>(source), 0, 0}, {tensor.position, 0, 0}});
    if (parameter.ellipsis_slot < 0) continue;
    const FastCheck::Axes axes{tensor.position, parameter.before_ellipsis,
                               parameter.listed_axes - parameter.before_ellipsis};
    const auto [first, added] = first_with_ellipsis.try_emplace(parameter.ellipsis_slot, axes);
    if (!added) fast_check.equal_axes.emplace_back(first->second, axes);
  }
}

void pair_tensors(FastCheck& fast_check, Parameters parameters) {
  const std::size_t count = fast_check.tensors.size();
  fast_check.covers_aliasing = count <= FastCheck::max_paired_tensors;
  if (!fast_check.covers_aliasing) return;
  fast_check.disjoint.reserve(count * count / 2);
  for (const FastCheck::Tensor& b : fast_check.tensors) {
    for (const FastCheck::Tensor& a : fast_check.tensors) {
      if (a.position == b.position) break;
      if (parameters[a.position].is_written() || parameters[b.position].is_written()) {
        fast_check.disjoint.push_back(
            {{a.position, b.position}, may_be_identical(parameters, a.position, b.position)});
      }
    }
  }
}

}  // namespace

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> last = 0;
  return ++last;
}

FastCheck::FastCheck(std::span<const Parameter> parameters, std::pmr::memory_resource* memory)
    : tensors(memory),
      scalars(memory),
      derived(memory),
      equal_dtypes(memory),
      equal_shapes(memory),
      equal_axes(memory),
      equal_sizes(memory),
      disjoint(memory) {
  tensors.reserve(parameters.size());
  scalars.reserve(parameters.size());
  for (std::uint32_t position = 0; position < parameters.size(); ++position) {
    const Parameter& parameter = parameters[position];
    if (parameter.is_tensor()) {
      tensors.push_back(tensor_test(parameter, position));
    } else if (parameter.is_derived()) {
      add_derived(*this, parameters, position);
    } else {
      scalars.push_back(scalar_test(parameter, position));
    }
  }
  tie_dtypes(*this, parameters);
  tie_sizes(*this, parameters);
  tie_axes(*this, parameters);
  pair_tensors(*this, parameters);
}

}  // namespace strideguard::detail
