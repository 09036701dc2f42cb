#include "stride_search.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

namespace strideguard::detail {
namespace {

bool has(std::span<const std::int64_t> numbers, std::int64_t number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

int find_missing_stride(const View& view, std::span<const std::int64_t> numbers) {
  constexpr std::int64_t vector_bytes = 16;
  std::int64_t implied = 1;  // The stride that follows from the axes further in.
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (!stride_matters(view, axis)) continue;
    const std::int64_t stride = view.strides()[axis];
    const std::int64_t bytes = stride * view.element_size();
    const bool is_given = has(numbers, stride) || has(numbers, bytes) ||
                          (bytes % vector_bytes == 0 && has(numbers, bytes / vector_bytes));
    if (stride != implied && !is_given) return axis;
    implied = stride * view.shape()[axis];
  }
  return -1;
}

/// Whether the launch looks elementwise, over tensors that are all dense in the same order.
bool may_be_indifferent_to_order(std::span<const Argument> tensors,
                                 std::span<const std::int64_t> numbers) {
  const View& first = *tensors.front().view;
  const auto is_alike = [&](const Argument& each) {
    return each.view->shape() == first.shape() && each.view->strides() == first.strides();
  };
  // A number this near to an address is a pointer, and one to no known tensor may have any order.
  const auto is_pointer = [&](std::int64_t number) {
    constexpr std::uint64_t reach = std::uint64_t{1} << 40;
    return static_cast<std::uint64_t>(number) - first.address() + reach < 2 * reach;
  };
  return is_dense(first) && std::ranges::all_of(tensors, is_alike) && has(numbers, first.count()) &&
         std::ranges::count_if(numbers, is_pointer) <= std::ssize(tensors);
}

}  // namespace

std::vector<int> find_missing_strides(std::span<const Argument> tensors,
                                      std::span<const std::int64_t> numbers) {
  std::vector<int> axes(tensors.size(), -1);
  if (tensors.empty() || may_be_indifferent_to_order(tensors, numbers)) return axes;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    axes[i] = find_missing_stride(*tensors[i].view, numbers);
  return axes;
}

MachineCode::MachineCode(std::vector<int> missing_axes, std::vector<ir::Trust> trust)
    : missing_axes_(std::move(missing_axes)), trust_(std::move(trust)) {
  relevant_bits.resize(trust_.size());
}

Verdicts MachineCode::judge(const Launch& launch, bool) const {
  Verdicts verdicts;
  for (std::size_t position = 0; position < trust_.size(); ++position) {
    const bool is_waived = trust_[position] == ir::Trust::all;
    verdicts.uses.push_back({.is_waived = is_waived});
    const int axis = missing_axes_[position];
    if (axis < 0) continue;
    const View& view = *launch.call.arguments[position].view;
    const auto fault = find_layout_fault(view, Layout{});
    const Finding finding{
        .rule = Rule::layout,
        .message = concat("suspect: the kernel has no PTX to read, and none of its parameters is ",
                          view.strides()[axis], ", the stride of axis ", axis, ". ",
                          origin_text(view, *fault), "."),
        .fix =
            "pass a contiguous copy, or hand the kernel this tensor's strides, or waive it if the "
            "kernel is written for this layout",
        .cause = fault->cause,
        .repairable = true};
    verdicts.worst = Verdict::suspect;
    verdicts.pointers.push_back({.name = launch.call.name(position),
                                 .verdict = Verdict::suspect,
                                 .finding = launch.call.about(position, finding),
                                 .is_waived = is_waived});
  }
  return verdicts;
}

}  // namespace strideguard::detail
