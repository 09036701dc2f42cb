#pragma once

#include "read/llvm/touches.hpp"

// Finds the tensor behind each copy through a TMA descriptor that the kernel makes itself. Such a
// copy names only the descriptor and a corner, so no address in the IR says what it touches.
//
// Triton fills a draft in shared memory, one field at a time, and then publishes it in its scratch
// memory. The method is to follow those reaching definitions backwards: from a copy to the one
// publication that dominates it, and from there to the edits of the draft.
//
// For example, `tl.make_tensor_descriptor(x, [m, n], [s, 1], [16, 32])` on floats has the base x.
// Its axis 0 has the size n, the stride 4 and a box of 32, and its axis 1 has the size m, the
// stride 4 * s and a box of 16.

namespace strideguard::ir {

struct Descriptor {
  struct Axis {
    Handle size;
    Handle stride;  ///< In bytes. It is null for axis 0, whose elements are adjacent.
    std::int64_t box = 0;
  };

  Handle base;
  std::int64_t element_size = 0;
  std::vector<Axis> axes;  ///< Innermost first.
};

/// The descriptor of each of the tile copies, if the kernel makes it and all its fields are known.
std::vector<std::optional<Descriptor>> find_descriptors(llvm::Function& kernel,
                                                        const Touches& touches);

/// Whether an address is in a parameter that is passed by value, as the host's descriptors are.
bool is_in_a_parameter(const llvm::Value& address);

}  // namespace strideguard::ir
