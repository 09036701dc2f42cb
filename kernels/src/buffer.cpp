#include <new>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/text.hpp>

#include "executors.hpp"

namespace strideguard {

Buffer::Buffer(std::int64_t bytes, Device device, Stream stream)
    : memory_(nullptr, {device, stream}), bytes_(bytes) {
  if (bytes < 0 || device == Device::managed()) {
    throw InvalidArgument(detail::concat("cannot make a buffer of ", bytes, " bytes on ", device));
  }
  if (bytes == 0) return;
  memory_.reset(device == Device::host() ? operator new(bytes, std::align_val_t{alignment})
                                         : detail::allocate_on_gpu(bytes, device.index, stream));
}

void Buffer::Release::operator()(void* data) const noexcept {
  if (device == Device::host()) {
    operator delete(data, std::align_val_t{alignment});
  } else {
    detail::free_on_gpu(data, stream);
  }
}

View Buffer::view(Dtype dtype, const Dims& shape) const {
  return View(data(), dtype, shape, contiguous_strides(shape), device()).within({data(), bytes_});
}

}  // namespace strideguard
