#include "staging.hpp"

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/text.hpp>

#include "messages.hpp"

namespace strideguard::detail {

Staging::Staging(const Function& function, const LaunchConfig& config, const FaultyCall& faulty,
                 std::span<Stage> stages)
    : function_(function),
      config_(config),
      faulty_(faulty),
      stages_(stages),
      kernel_(kernel_name(function)) {
  for (const Stage& stage : stages_) {
    if (stage.copy_in) require_fit(stage, stage.original, stage.copy.dtype());
  }
  for (Stage& stage : stages_) allocate(stage);
  count_copies(kernel_, faulty_.capturing, {.launches = 1});
  for (const Stage& stage : stages_) {
    if (stage.copy_in) counted_copy(stage.copy, stage.original);
  }
}

void Staging::write_back() const {
  for (const Stage& stage : stages_) {
    if (stage.write_back) require_fit(stage, stage.copy, stage.original.dtype());
  }
  for (const Stage& stage : stages_) {
    if (stage.write_back) counted_copy(stage.original, stage.copy);
  }
}

void Staging::allocate(Stage& stage) {
  const std::int64_t slack = stage.align > Allocator::alignment ? stage.align : 0;
  const Buffer& buffer = buffers_.emplace_back(stage.bytes + slack, faulty_.device, config_.stream,
                                               &faulty_.allocator);
  const auto mask = static_cast<std::uintptr_t>(stage.align - 1);
  stage.move_to((reinterpret_cast<std::uintptr_t>(buffer.data()) + mask) & ~mask);
}

void Staging::require_fit(const Stage& stage, const View& source, Dtype dtype) const {
  if (!needs_value_check(source.dtype(), dtype)) return;
  const std::optional<std::string> misfit =
      find_misfit(faulty_.device, source, dtype, config_.stream, faulty_.allocator);
  if (!misfit) return;
  const bool is_result = &source == &stage.copy;
  const Finding finding{.rule = Rule::dtype,
                        .message = concat(is_result ? "the kernel's results include " : "it holds ",
                                          *misfit, ", which does not fit ", dtype, "."),
                        .fix = is_result ? concat("pass a tensor of ", source.dtype())
                                         : concat("use a kernel that takes ", source.dtype())};
  throw Refusal(headline(function_, config_, is_result ? "write-back refused" : "launch refused"),
                {faulty_.call.about(stage.positions.front(), finding)});
}

void Staging::counted_copy(const View& destination, const View& source) const {
  function_.backend->copy(faulty_.device, destination, source, config_.stream);
  count_copies(kernel_, faulty_.capturing, {.copies = 1, .bytes = destination.bytes()});
}

}  // namespace strideguard::detail
