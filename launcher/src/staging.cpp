#include "staging.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/text.hpp>

#include "messages.hpp"

namespace strideguard::detail {
namespace {

/// Whether write-back must tell the kernel's changes from what was copied in.
bool needs_baseline(const Stage& stage) {
  if (!stage.only_changes || !stage.copy_in || !stage.write_back) return false;
  const View& original = stage.original;
  if (original.dtype() != stage.copy.dtype() || original.is_conj() || original.is_neg()) {
    throw std::logic_error("strideguard: a converted copy cannot write back only its changes");
  }
  return true;
}

}  // namespace

Staging::Staging(const Launch& launch, const Decision& decision, Values values)
    : launch_(launch),
      stages_(decision.stages),
      baselines_(stages_.size()),
      is_capturing_(decision.circumstances.is_capturing),
      kernel_(kernel_name(launch.function)) {
  for (Stage& stage : stages_) {
    const View& given = *launch.call.arguments[stage.positions.front()].view;
    stage.original = given.as_strided(stage.original.shape(), stage.original.strides());
    if (stage.copy_in) require_fit(stage, stage.original, stage.copy.dtype());
  }
  for (Stage& stage : stages_) allocate(stage);
  // Baselines come last, since a backend may know a stage's memory by the order of the requests.
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    if (!needs_baseline(stages_[i])) continue;
    Stage twin = stages_[i];
    allocate(twin);
    baselines_[i] = std::move(twin.copy);
  }
  const Backend& backend = *launch.function.backend;
  for (const Stage& stage : decision.write_backs) {
    Stage twin = stage;
    allocate(twin);
    backend.copy(launch.device, twin.copy, stage.copy, launch.config.stream);
    write_backs_.emplace_back(&stage, std::move(twin.copy));
  }
  count_copies(kernel_, is_capturing_, {.launches = 1});
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    if (stage.copy_in) {
      backend.copy(launch.device, stage.copy, stage.original, launch.config.stream);
      count_copy(stage.copy);
    }
    // A baseline is taken from the copy, since other work may have changed the original by now.
    if (const std::optional<View>& baseline = baselines_[i]) {
      backend.copy(launch.device, *baseline, stage.copy, launch.config.stream);
    }
    const void* copy = stage.copy.data();
    for (const std::size_t position : stage.positions) {
      std::memcpy(values.by_argument[position], static_cast<const void*>(&copy), sizeof(copy));
    }
  }
}

void Staging::write_back() const {
  for (const Stage& stage : stages_) {
    if (stage.write_back) require_fit(stage, stage.copy, stage.original.dtype());
  }
  const Backend& backend = *launch_.function.backend;
  Stream stream = launch_.config.stream;
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    if (!stage.write_back) continue;
    if (const std::optional<View>& baseline = baselines_[i]) {
      backend.copy_changes(launch_.device, stage.original, stage.copy, *baseline, stream);
    } else {
      backend.copy(launch_.device, stage.original, stage.copy, stream);
    }
    count_copy(stage.original);
  }
  for (const auto& [stage, baseline] : write_backs_) {
    backend.copy_changes(launch_.device, stage->original, stage->copy, baseline, stream);
    count_copy(stage->original);
  }
}

void Staging::allocate(Stage& stage) {
  if (const void* own = launch_.function.backend->allocate(stage)) {
    return stage.move_to(reinterpret_cast<std::uintptr_t>(own));
  }
  const std::int64_t slack = stage.align > Allocator::alignment ? stage.align : 0;
  const Buffer& buffer = buffers_.emplace_back(stage.bytes + slack, launch_.device,
                                               launch_.config.stream, launch_.config.allocator);
  const auto mask = static_cast<std::uintptr_t>(stage.align - 1);
  stage.move_to((reinterpret_cast<std::uintptr_t>(buffer.data()) + mask) & ~mask);
}

void Staging::require_fit(const Stage& stage, const View& source, Dtype dtype) const {
  if (!needs_value_check(source.dtype(), dtype)) return;
  const std::optional<std::string> misfit =
      find_misfit(launch_.device, source, dtype, launch_.config.stream, *launch_.config.allocator);
  if (!misfit) return;
  const bool is_result = &source == &stage.copy;
  const Finding finding{.rule = Rule::dtype,
                        .message = concat(is_result ? "the kernel's results include " : "it holds ",
                                          *misfit, ", which does not fit ", dtype, "."),
                        .fix = is_result ? concat("pass a tensor of ", source.dtype())
                                         : concat("use a kernel that takes ", source.dtype())};
  throw Refusal(headline(launch_.function, launch_.config,
                         is_result ? "write-back refused" : "launch refused"),
                {launch_.call.about(stage.positions.front(), finding)});
}

void Staging::count_copy(const View& destination) const {
  count_copies(kernel_, is_capturing_, {.copies = 1, .bytes = destination.bytes()});
}

}  // namespace strideguard::detail
