#pragma once

#include "read/llvm/touches.hpp"

// Follows pointers and indices from one thread to another. To change the layout of a tensor, Triton
// passes its values through shared memory or shuffles, even if they are pointers. What arrives
// would otherwise be an integer about which nothing is known.
//
// The method is to find, for each thread, the value and the thread from which its own comes (see
// moves.hpp). Triton's layouts are linear maps on bits, so the sender is then fitted as such a map
// of the receiver's id. The value that arrives is replaced by an Exchange, which names what was
// sent, and the stores that did nothing else are emptied, so that a pointer in them is no escape.
//
// For example, let thread t store the pointers a = x + 2t and b = x + 2t + 1, and load the one in
// place t. It gets what thread t / 2 has for a if t is even, and for b if t is odd. That is x + t.

namespace strideguard::ir {

/// A call that the reader adds to the IR. It gives what another thread has for one of some values.
struct Exchange {
  const llvm::Value* sender = nullptr;  ///< The id of that thread.
  /// The bits of this thread's id that choose among the values. Packed together, they are an index.
  std::uint64_t choosing_bits = 0;
  llvm::ArrayRef<llvm::Use> values;
};

std::optional<Exchange> as_exchange(const llvm::Value& value);

/// Puts Exchanges in place of the values that come from other threads and go into an address or a
/// condition. It does so only in Triton's kernels. `summary` has the parameters and the threads.
void add_exchanges(llvm::Function& kernel, Touches& touches, const Summary& summary);

}  // namespace strideguard::ir
