#include "staging.hpp"

#include <strideguard/copy.hpp>

namespace strideguard::detail {

Staging::Staging(std::string kernel, const Call& call, std::vector<Stage> stages, Device device,
                 Stream stream)
    : kernel_(std::move(kernel)),
      call_(call),
      stages_(std::move(stages)),
      device_(device),
      stream_(stream),
      captured_(device != Device::host() && is_capturing(stream)) {
  for (Stage& stage : stages_) {
    const std::int64_t slack = stage.align > Buffer::alignment ? stage.align : 0;
    const Buffer& buffer = buffers_.emplace_back(stage.bytes + slack, device, stream);
    const auto mask = static_cast<std::uintptr_t>(stage.align - 1);
    const std::uintptr_t aligned = (reinterpret_cast<std::uintptr_t>(buffer.data()) + mask) & ~mask;
    stage.copy = View(reinterpret_cast<void*>(aligned), stage.copy.dtype(), stage.copy.shape(),
                      stage.copy.strides(), device);
  }
  count_copies(kernel_, captured_, {.launches = 1});
  for (const Stage& stage : stages_) {
    if (stage.copy_in) counted_copy(stage.copy, original(stage));
  }
}

void Staging::write_back() const {
  for (const Stage& stage : stages_) {
    if (stage.write_back) counted_copy(original(stage), stage.copy);
  }
}

void Staging::counted_copy(const View& destination, const View& source) const {
  copy_on(device_, destination, source, stream_);
  count_copies(kernel_, captured_, {.copies = 1, .bytes = source.bytes()});
}

}  // namespace strideguard::detail
