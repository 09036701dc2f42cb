#include "staging.hpp"

#include <cstring>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/text.hpp>

#include "messages.hpp"

namespace strideguard::detail {

Staging::Staging(const Launch& launch, const Decision& decision, Values values)
    : launch_(launch),
      stages_(decision.stages),
      is_capturing_(decision.circumstances.is_capturing),
      kernel_(kernel_name(launch.function)) {
  for (Stage& stage : stages_) {
    const View& given = *launch.call.arguments[stage.positions.front()].view;
    stage.original = given.as_strided(stage.original.shape(), stage.original.strides());
    if (stage.copy_in) require_fit(stage, stage.original, stage.copy.dtype());
  }
  for (Stage& stage : stages_) allocate(stage);
  count_copies(kernel_, is_capturing_, {.launches = 1});
  for (const Stage& stage : stages_) {
    if (stage.copy_in) counted_copy(stage.copy, stage.original);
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
  for (const Stage& stage : stages_) {
    if (stage.write_back) counted_copy(stage.original, stage.copy);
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

void Staging::counted_copy(const View& destination, const View& source) const {
  launch_.function.backend->copy(launch_.device, destination, source, launch_.config.stream);
  count_copies(kernel_, is_capturing_, {.copies = 1, .bytes = destination.bytes()});
}

}  // namespace strideguard::detail
