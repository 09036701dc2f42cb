#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>

#include "fast_tests.hpp"
#include "rules.hpp"
#include "sizes.hpp"

namespace strideguard::detail {
namespace {

bool has_listed_rank(const View& view, const Parameter& parameter) {
  return parameter.open_shape ? view.rank() >= parameter.listed_axes
                              : view.rank() == parameter.listed_axes;
}

/// An axis of a tensor, beside the entry of its declared shape.
struct ListedAxis {
  std::size_t position;
  int axis;
  std::int64_t size;
  const SizeExpression& expression;
  bool may_broadcast;
};

template <class Visit>
void for_each_listed_axis(const Call& call, std::size_t position, const Visit& visit) {
  const Parameter& parameter = call.parameters[position];
  const View* view = parameter.shape ? call.tensor(position) : nullptr;
  if (view == nullptr || !has_listed_rank(*view, parameter)) return;
  int axis = 0;
  for (const Extent& extent : *parameter.shape) {
    if (extent.expression.steps.empty()) {  // "..."
      axis += view->rank() - parameter.listed_axes;
      continue;
    }
    const std::int64_t size = view->shape()[axis];
    visit(ListedAxis{position, axis++, size, extent.expression, parameter.broadcast && size == 1});
  }
}

/// The sizes that a tensor's shared ellipsis stands for, if it has one.
std::optional<std::span<const std::int64_t>> ellipsis_of(const Call& call, std::size_t position) {
  const Parameter& parameter = call.parameters[position];
  const View* view = parameter.ellipsis_slot >= 0 ? call.tensor(position) : nullptr;
  if (view == nullptr || !has_listed_rank(*view, parameter)) return std::nullopt;
  return std::span(view->shape().begin() + parameter.before_ellipsis,
                   view->rank() - parameter.listed_axes);
}

/// The tensor that gives this one's ellipsis its sizes: the first that has it and is not broadcast.
std::optional<std::size_t> ellipsis_source(const Call& call, std::size_t position) {
  if (!ellipsis_of(call, position)) return std::nullopt;
  for (std::size_t other = 0; other < call.size(); ++other) {
    const Parameter& its = call.parameters[other];
    if (its.ellipsis_slot == call.parameters[position].ellipsis_slot && !its.broadcast &&
        ellipsis_of(call, other))
      return other;
  }
  return std::nullopt;
}

/// The value of a scalar or size that a shape names.
std::optional<std::int64_t> named_size(const Call& call, std::size_t position) {
  const Parameter& parameter = call.parameters[position];
  const Argument& argument = call.arguments[position];
  if (parameter.slot < 0) return std::nullopt;
  if (parameter.role == Role::scalar) {
    if (argument.kind != Argument::Kind::integer) return std::nullopt;
    return argument.beyond_int64 ? INT64_MAX : argument.integer;
  }
  for (const std::size_t source : parameter.sources) {
    const View* view = call.tensor(source);
    if (view != nullptr && parameter.is_count && !call.parameters[source].broadcast)
      return count_before(view->shape(), parameter.axis);
    const std::optional<int> axis =
        view && !parameter.is_count ? find_axis(parameter.axis, view->rank()) : std::nullopt;
    if (!axis || (call.parameters[source].broadcast && view->shape()[*axis] == 1)) continue;
    return view->shape()[*axis];
  }
  return std::nullopt;
}

/// A name gets its size from its first bare use, or failing that from an expression.
void bind(const Call& call, Sizes& sizes) {
  bool any_expression = false;
  for (std::size_t position = 0; position < call.size(); ++position) {
    if (const std::optional<std::int64_t> size = named_size(call, position)) {
      sizes.offer(call.parameters[position].slot, {*size, position});
    }
    for_each_listed_axis(call, position, [&](const ListedAxis& listed) {
      const int slot = listed.expression.bare_slot();
      if (slot >= 0 && !listed.may_broadcast) sizes.offer(slot, {listed.size, position});
      any_expression = any_expression || listed.expression.steps.size() > 1;
    });
  }
  for (bool again = any_expression; again;) {
    again = false;
    for (std::size_t position = 0; position < call.size(); ++position) {
      for_each_listed_axis(call, position, [&](const ListedAxis& listed) {
        const auto solution = listed.expression.solve(listed.size, sizes);
        if (!solution || !solution->size || listed.may_broadcast) return;
        sizes.offer(solution->slot, {*solution->size, position});
        again = true;
      });
    }
  }
}

/// The size that `broadcast` makes of an axis, if it matches one.
std::optional<std::int64_t> broadcast_size(const ListedAxis& listed, const Sizes& sizes) {
  if (!listed.may_broadcast || !listed.expression.is_known(sizes)) return std::nullopt;
  const std::optional<std::int64_t> value = listed.expression.value(sizes);
  if (!value || *value < 0 || listed.expression.admits(1, *value)) return std::nullopt;
  // Under a lower bound, the least size that meets it.
  return listed.expression.admits(*value, *value) || *value == INT64_MAX ? *value : *value + 1;
}

class ShapeRule {
 public:
  ShapeRule(const Call& call, Findings& findings) : call_(call), findings_(findings) {
    bind(call, sizes_);
  }

  void check(std::size_t position) {
    const Parameter& parameter = call_.parameters[position];
    if (const std::optional<std::int64_t> size = named_size(call_, position)) {
      const Sizes::Binding& first = *sizes_.find(parameter.slot);
      if (first.size != *size) report_scalar(position, first);
    }
    const View* view = parameter.shape ? call_.tensor(position) : nullptr;
    if (view != nullptr && !has_listed_rank(*view, parameter)) {
      report_tensor(position, concat(", and this has rank ", view->rank()));
    }
    for_each_listed_axis(call_, position, [this](const ListedAxis& listed) {
      const std::optional<std::int64_t> size = broadcast_size(listed, sizes_);
      if (size > 1) check_broadcast(listed.position, listed.axis, *size);
      const bool is_open = listed.may_broadcast && !listed.expression.is_known(sizes_);
      if (!size && !is_open && !matches(listed)) report_size(listed);
    });
    if (const auto source = ellipsis_source(call_, position)) check_ellipsis(position, *source);
    for (const std::size_t source : parameter.shape_sources) check_same_shape(position, source);
  }

 private:
  void check_ellipsis(std::size_t position, std::size_t source) {
    const Parameter& parameter = call_.parameters[position];
    const std::span<const std::int64_t> own = *ellipsis_of(call_, position);
    const std::span<const std::int64_t> needed = *ellipsis_of(call_, source);
    const auto matches = [&](std::int64_t size, std::int64_t other) {
      return size == other || (parameter.broadcast && size == 1);
    };
    if (!std::ranges::equal(own, needed, matches)) {
      Dims sizes;
      std::ranges::copy(needed, std::back_inserter(sizes));
      return report_tensor(
          position, concat(", where ", (*parameter.shape)[parameter.before_ellipsis].text, " is ",
                           shape_text(sizes), " in ", call_.name(source)));
    }
    for (int i = 0; i < std::ssize(own); ++i) {
      if (needed[i] > own[i]) check_broadcast(position, parameter.before_ellipsis + i, needed[i]);
    }
  }

  void check_same_shape(std::size_t position, std::size_t source) {
    const View* view = call_.tensor(position);
    const View* other = call_.tensor(source);
    if (view == nullptr || other == nullptr || view->shape() == other->shape()) return;
    findings_.push_back(call_.about(
        position, make_error(Rule::shape,
                             concat("the kernel needs the shape of ", call_.name(source),
                                    ", which is ", shape_text(other->shape()), "."),
                             "pass a tensor of that shape")));
  }

  bool matches(const ListedAxis& listed) const {
    const SizeExpression& expression = listed.expression;
    if (!expression.is_known(sizes_)) {
      const auto solution = expression.solve(listed.size, sizes_);
      return solution ? solution->size.has_value() : equals_its_like(listed);
    }
    const std::optional<std::int64_t> value = expression.value(sizes_);
    return value && expression.admits(listed.size, *value);
  }

  /// Whatever h and d are, two axes of size "h * d" are equal.
  bool equals_its_like(const ListedAxis& listed) const {
    if (listed.expression.relation != SizeExpression::Relation::equal) return true;
    std::optional<std::int64_t> first;
    for (std::size_t position = 0; !first; ++position) {
      for_each_listed_axis(call_, position, [&](const ListedAxis& other) {
        if (!first && !other.may_broadcast && other.expression == listed.expression)
          first = other.size;
      });
    }
    return first == listed.size;
  }

  void check_broadcast(std::size_t position, int axis, std::int64_t size) {
    if (call_.tensor(position)->empty()) return;
    const auto report = [&](Finding finding) {
      finding.message =
          concat("axis ", axis, " is broadcast from size 1 to ", size, finding.message);
      findings_.push_back(call_.about(position, std::move(finding)));
    };
    if (call_.parameters[position].is_written()) {
      return report(make_error(Rule::self_overlap,
                               ", so the kernel would write each element that many times.",
                               "pass a tensor of the full shape"));
    }
    if (takes_zero_stride(call_, position, axis)) return;
    Finding finding =
        make_error(Rule::layout, ", and the kernel takes no stride for it that could be 0.",
                   "pass an expanded copy");
    finding.cause = LayoutCause::broadcast;
    finding.repairable = true;
    report(std::move(finding));
  }

  [[gnu::cold, gnu::noinline]] void report_tensor(std::size_t position, const std::string& detail) {
    std::string pattern;
    for (const Extent& extent : *call_.parameters[position].shape) {
      pattern += concat(pattern.empty() ? "" : ", ", extent.text);
    }
    findings_.push_back(call_.about(
        position,
        make_error(Rule::shape, concat("the kernel needs shape [", pattern, "]", detail, "."),
                   "pass a tensor of that shape")));
  }

  [[gnu::cold, gnu::noinline]] void report_size(const ListedAxis& listed) {
    std::string origins;
    for (const SizeExpression::Step& step : listed.expression.steps) {
      const Sizes::Binding* first = step.name.empty() ? nullptr : sizes_.find(step.slot);
      if (first == nullptr) continue;
      origins += concat(origins.empty() ? ", where " : " and ", step.name, " is ", first->size,
                        " in ", call_.name(first->position));
    }
    report_tensor(listed.position,
                  concat(origins, ", and axis ", listed.axis, " has size ", listed.size));
  }

  [[gnu::cold, gnu::noinline]] void report_scalar(std::size_t position,
                                                  const Sizes::Binding& first) {
    findings_.push_back(call_.about(
        position,
        make_error(
            Rule::shape,
            concat("it is ", first.size, " in the shape of ", call_.name(first.position), "."),
            call_.parameters[position].is_derived() ? "pass tensors that agree on that size"
                                                    : concat("pass ", first.size))));
  }

  const Call& call_;
  Findings& findings_;
  Sizes sizes_;
};

}  // namespace

void check_shapes(const Call& call, Findings& findings) {
  ShapeRule rule(call, findings);
  for (std::size_t position = 0; position < call.size(); ++position) rule.check(position);
}

Dims broadcast_shape(const Call& call, std::size_t position) {
  Dims shape = call.tensor(position)->shape();
  if (!call.parameters[position].broadcast) return shape;
  Sizes sizes;
  bind(call, sizes);
  for_each_listed_axis(call, position, [&](const ListedAxis& listed) {
    shape[listed.axis] = broadcast_size(listed, sizes).value_or(listed.size);
  });
  const std::optional<std::size_t> source = ellipsis_source(call, position);
  if (!source || ellipsis_of(call, *source)->size() != ellipsis_of(call, position)->size())
    return shape;
  int axis = call.parameters[position].before_ellipsis;
  const std::span<const std::int64_t> needed = *ellipsis_of(call, *source);
  for (const std::int64_t size : needed) {
    if (shape[axis] == 1) shape[axis] = size;
    ++axis;
  }
  return shape;
}

}  // namespace strideguard::detail
