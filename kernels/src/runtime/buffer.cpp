#include <strideguard/buffer.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard {

using detail::concat;

Buffer::Buffer(std::int64_t bytes, Device device, Stream stream, Allocator* allocator)
    : memory_(nullptr,
              {allocator != nullptr ? allocator : &current_allocator(), bytes, device, stream}) {
  if (bytes < 0 || device == Device::managed()) {
    throw InvalidArgument(concat("cannot make a buffer of ", bytes, " bytes on ", device));
  }
  if (bytes == 0) return;
  Allocator& source = *memory_.get_deleter().allocator;
  if (!source.is_capture_safe() && device != Device::host() && detail::is_capturing(stream)) {
    throw InvalidArgument(
        "the allocator is not capture-safe, and the graph would outlive its memory; use a "
        "Workspace");
  }
  memory_.reset(source.allocate(bytes, device, stream));
  if (data() == nullptr)
    throw Error(concat("the allocator has no ", detail::bytes_text(bytes), " to give"));
  if (reinterpret_cast<std::uintptr_t>(data()) % Allocator::alignment != 0) {
    throw Error(
        concat("the allocator's memory is not aligned to ", Allocator::alignment, " bytes"));
  }
}

void Buffer::Release::operator()(void* data) const noexcept {
  allocator->deallocate(data, bytes, device, stream);
}

View Buffer::view(Dtype dtype, const Dims& shape) const {
  return View(data(), dtype, shape, contiguous_strides(shape), device()).within({data(), bytes()});
}

}  // namespace strideguard
