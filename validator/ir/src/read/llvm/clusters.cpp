#include "read/llvm/clusters.hpp"

#include "read/llvm/touches.hpp"

// The attribute has up to three sizes between commas. Triton's clusters lie along x alone.

namespace strideguard::ir {

std::optional<Triple> cluster_shape(const llvm::Function& kernel, std::int64_t blocks_per_program) {
  llvm::StringRef sizes = kernel.getFnAttribute("nvvm.cluster_dim").getValueAsString();
  if (sizes.empty() && blocks_per_program == 1 && !is_triton(kernel)) return std::nullopt;
  Triple shape{blocks_per_program, 1, 1};
  for (std::size_t axis = 0; axis < shape.size() && !sizes.empty(); ++axis) {
    std::uint8_t size = 0;
    if (sizes.split(',').first.getAsInteger(10, size))
      throw UnreadableIr("the shape of its clusters is not valid");
    if (size == 0) return std::nullopt;  // This is how `__cluster_dims__()` leaves it open.
    shape[axis] = size;
    sizes = sizes.split(',').second;
  }
  if (is_triton(kernel) && shape[1] * shape[2] != 1)
    throw UnreadableIr("each of its programs spans blocks along y or z");
  return shape;
}

}  // namespace strideguard::ir
