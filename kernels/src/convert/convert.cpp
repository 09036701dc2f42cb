#include <array>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/text.hpp>

#include "common/executors.hpp"
#include "common/operands.hpp"
#include "common/tuning.hpp"
#include "convert/plan.hpp"
#include "copy/gpu/strategy.hpp"

namespace strideguard::detail {
namespace {

/// With no destination, broadcast axes need not be walked.
Axes<2> walk(const View* destination, const View& source) {
  Axes<2> axes;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const std::int64_t to = byte_stride(destination, axis);
    const std::int64_t from = byte_stride(&source, axis);
    if (to != 0 || from != 0) axes.push_back({source.shape()[axis], {to, from}});
  }
  return merge_axes(axes);
}

}  // namespace

ConvertPlan plan_convert(const View& destination, const View& source) {
  const bool negate = destination.is_neg() != source.is_neg();
  return {{.destination = static_cast<std::byte*>(destination.data()),
           .source = static_cast<const std::byte*>(source.data()),
           .destination_type = ElementType(destination),
           .source_type = ElementType(source),
           .negate_real = negate,
           .negate_imaginary = negate != (destination.is_conj() != source.is_conj())},
          walk(&destination, source)};
}

std::optional<Axes<2>> pack_axes(const ConvertPlan& plan) {
  const Conversion& conversion = plan.conversion;
  const std::array sizes{info(conversion.destination_type.dtype).size,
                         info(conversion.source_type.dtype).size};
  const std::array<const std::byte*, 2> starts{conversion.destination, conversion.source};
  Axes<2> axes = plan.axes;
  Axis<2>& run = axes.front();
  if (conversion.negate_real || run.strides != sizes || run.size % tuning::convert_lanes != 0)
    return std::nullopt;
  run.size /= tuning::convert_lanes;
  for (const std::size_t side : {Conversion::to, Conversion::from}) {
    const std::int64_t pack = sizes[side] * tuning::convert_lanes;
    run.strides[side] = pack;
    if (common_alignment(starts[side], axes, side, pack) != pack) return std::nullopt;
  }
  return axes;
}

std::vector<BoxPlan> plan_conversion_boxes(const ConvertPlan& plan, const tuning::Copy& tuning) {
  const Conversion& conversion = plan.conversion;
  const ElementType& to = conversion.destination_type;
  const ElementType& from = conversion.source_type;
  // Boxes may overlap, and would then convert an element twice if it were its own source.
  if (!to.aligned || !from.aligned || conversion.destination == conversion.source ||
      count_positions(plan.axes) < tuning.min_boxed_conversions) {
    return {};
  }
  CopyPlan copy{{conversion.destination, conversion.source, to.part_bytes}, plan.axes};
  if (to.kind == DtypeKind::complex) {
    copy.axes.push_back(
        {2, {to.part_bytes, from.kind == DtypeKind::complex ? from.part_bytes : 0}});
  }
  walk_forwards(copy);
  copy.axes = merge_axes(std::move(copy.axes));

  std::vector<BoxPlan> launches;
  bool are_planned = true;
  for_each_part(copy, tuning, [&](const CopyPlan& part) {
    std::optional<BoxPlan> boxes = plan_boxes(part, tuning.boxes, from.part_bytes);
    are_planned &= boxes.has_value();
    if (boxes) launches.push_back(std::move(*boxes));
  });
  if (!are_planned) launches.clear();
  return launches;
}

void convert_on(Device device, const View& destination, const View& source, Stream stream) {
  if (source.empty()) return;
  const ConvertPlan plan = plan_convert(destination, source);
  if (device == Device::host()) {
    convert_on_host(plan);
  } else {
    convert_on_gpu(plan, stream);
  }
}

std::optional<std::string> find_misfit(Device device, const View& source, Dtype dtype,
                                       Stream stream, Allocator& allocator) {
  if (source.empty()) return std::nullopt;
  const ConvertPlan plan{{.source = static_cast<const std::byte*>(source.data()),
                          .destination_type = ElementType(dtype),
                          .source_type = ElementType(source)},
                         walk(nullptr, source)};
  std::int64_t offset = no_misfit;
  if (device == Device::host()) {
    offset = find_misfit_on_host(plan);
  } else {
    const Buffer found(sizeof(offset), device, stream, &allocator);
    find_misfit_on_gpu(plan, found.data(), stream);
    fetch(device, &offset, found.data(), sizeof(offset), stream);
  }
  if (offset == no_misfit) return std::nullopt;

  alignas(16) std::array<std::byte, 16> element{};
  fetch(device, element.data(), plan.conversion.source + offset, source.element_size(), stream);
  const Value value = load_value(element.data(), plan.conversion.source_type);
  return value.is_integer ? concat(value.negative ? "-" : "", value.magnitude)
                          : real_text(value.real);
}

}  // namespace strideguard::detail
