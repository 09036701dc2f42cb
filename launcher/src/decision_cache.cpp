#include "decision_cache.hpp"

#include <algorithm>
#include <bit>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/overlap.hpp>

namespace strideguard::detail {
namespace {

constinit ProcessState<Cache<const Decision, max_decisions>> decisions;
/// Whether a decision was ever remembered. Until one is, a lookup need not take the lock.
constinit std::atomic<bool> has_decisions = false;

std::uint64_t odd_part(std::int64_t value) {
  const std::uint64_t size = value < 0 ? -static_cast<std::uint64_t>(value) : value;
  return size == 0 ? 0 : size >> std::countr_zero(size);
}

/// Whether an integer could be an obstacle to a copy, though no address depends on it. It would
/// have to be a stride that changes, counted in elements, bytes or vectors.
bool resembles_a_stride(const Call& call, std::int64_t value) {
  return std::ranges::any_of(call.arguments, [&](const Argument& each) {
    return each.view != nullptr && !each.view->is_contiguous() &&
           std::ranges::count(each.view->strides(), odd_part(value), odd_part) > 0;
  });
}

void add_overlaps(Key& key, const Call& call) {
  const auto add = [&](std::size_t a, std::size_t b) {
    const std::uintptr_t distance = call.tensor(b)->address() - call.tensor(a)->address();
    const auto changes = [](const Parameter& each) { return each.is_written() || each.shared; };
    // Two inputs concern each other only if they can share a copy.
    if (distance == 0 || changes(call.parameters[a]) || changes(call.parameters[b])) {
      key.add(a, b, distance);
    }
    return true;
  };
  const auto& tensors = call.fast_check->tensors;
  if (tensors.size() > 4 * FastCheck::max_paired_tensors) {
    std::vector<const View*> views(call.size());
    for (const auto& tensor : tensors) views[tensor.position] = call.tensor(tensor.position);
    return for_each_meeting_pair(views, add);
  }
  for (auto a = tensors.begin(); a != tensors.end(); ++a) {
    const View* first = call.arguments[a->position].view;
    if (first == nullptr || first->empty() || first->data() == nullptr) continue;
    for (auto b = a + 1; b != tensors.end(); ++b) {
      const View* second = call.arguments[b->position].view;
      if (second != nullptr && ranges_meet(*first, *second) && !second->empty() &&
          second->data() != nullptr) {
        add(a->position, b->position);
      }
    }
  }
}

}  // namespace

void add_tensor(Key& key, const View& view, std::uint64_t address_bits) {
  const std::int64_t flags = int{view.data() == nullptr} | int{view.storage().has_value()} << 1 |
                             int{view.is_in_bounds()} << 2 | int{view.is_read_only()} << 3 |
                             int{view.is_conj()} << 4 | int{view.is_neg()} << 5 |
                             static_cast<int>(view.device().kind) << 6 |
                             static_cast<int>(view.dtype()) << 8 | std::int64_t{view.rank()} << 16;
  // Inverted, it is unlike the first word of any other argument.
  key.add(~flags, view.device().index, view.address() & address_bits);
  const std::int64_t* stride = view.strides().begin();
  for (const std::int64_t size : view.shape()) key.add(size, *stride++);
}

[[gnu::flatten]] void add_arguments(Key& key, const Call& call,
                                    std::span<const std::uint64_t> relevant_bits) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Argument& argument = call.arguments[position];
    const std::uint64_t relevant = relevant_bits.empty() ? 0 : relevant_bits[position];
    if (argument.view != nullptr) {
      const auto align = std::max(call.parameters[position].align, argument.view->element_size());
      add_tensor(key, *argument.view, relevant | (align - 1));
      continue;
    }
    const bool matters =
        relevant_bits.empty() || relevant != 0 || call.parameters[position].slot >= 0 ||
        call.parameters[position].is_derived() ||
        (argument.kind == Argument::Kind::integer && resembles_a_stride(call, argument.integer));
    const std::int64_t origin = (argument.stride_of + 1) * (std::int64_t{1} << 32) +
                                std::int64_t{argument.axis} * 256 +
                                argument.scale * (std::int64_t{1} << 48);
    key.add(origin | static_cast<int>(argument.kind) << 2 | int{argument.beyond_int64} << 1 |
                int{matters},
            matters ? argument.integer : 0);
  }
  // A number that reaches no address may still be too large for its type.
  for (const FastCheck::Scalar& test : call.fast_check->scalars) {
    const Argument& argument = call.arguments[test.position];
    if (!passes(test, argument)) key.add(-1, test.position, argument.integer);
  }
  add_overlaps(key, call);
}

void add_launch(Key& key, const Launch& launch, const Code* code) {
  const Call& call = launch.call;
  const Extents grid = code != nullptr ? launch.config.grid : Extents{};
  const Extents block = code != nullptr ? launch.config.block : Extents{};
  key.add(block.x | block.y << 20 | block.z << 40,
          reinterpret_cast<std::uintptr_t>(launch.function.address),
          reinterpret_cast<std::uintptr_t>(launch.function.name.data()), call.fast_check->serial,
          code != nullptr ? code->serial : 0,
          launch.origins != nullptr ? launch.origins->serial : 0, launch.device.kind,
          launch.device.index, int{launch.has_hooks} | int{launch.read != nullptr} << 1, grid.x,
          grid.y, grid.z);
  add_arguments(
      key, call,
      code != nullptr ? std::span(code->relevant_bits) : std::span<const std::uint64_t>());
}

std::shared_ptr<const Decision> find_decision(std::string_view key) {
  return has_decisions ? decisions->find(key) : nullptr;
}

void remember_decision(std::string_view key, std::shared_ptr<const Decision> decision) {
  decisions->keep(key, std::move(decision));
  has_decisions = true;
}

void forget_decisions() { decisions->clear(); }

}  // namespace strideguard::detail
