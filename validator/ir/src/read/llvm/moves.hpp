#pragma once

#include <llvm/ADT/SetVector.h>

#include "read/llvm/shared_memory.hpp"

// Follows the bytes of an integer or a pointer back through the instructions that only move them:
// casts, the packing of vectors, selects on the thread's id, shuffles and shared memory.
//
// The method is copy propagation for one thread at a time. A value of 8 bytes may travel as two
// halves, which are followed apart until they meet again.
//
// For example, let %v be a shuffle of %u with the lane `lane ^ 4`. Then %v of thread 33 is %u of
// thread 37.

namespace strideguard::ir {

/// Tells which values may have come from another thread. It looks at no thread, and so is quick.
class Crossings {
 public:
  explicit Crossings(const Touches& touches) : touches_(touches) {}

  /// Whether only moves lie between a value and some shuffle or load from shared memory.
  bool may_have_crossed(const llvm::Value& value, int depth = 0);

 private:
  const Touches& touches_;
  llvm::DenseMap<const llvm::Value*, bool> known_;
};

class Moves {
 public:
  using Stores = llvm::SetVector<llvm::Instruction*>;

  Moves(const Touches& touches, ThreadTables& tables)
      : touches_(touches), tables_(tables), shared_(touches, tables) {}

  /// The earliest lane of an integer or a pointer that is known to hold the same bytes as this
  /// lane. It adds the stores that those have passed through to `stores`.
  Piece origin_of(Piece lane, Stores& stores);
  SharedMemory& shared() { return shared_; }

 private:
  std::optional<Piece> before(const Piece& piece, std::int64_t size, Stores& stores);
  std::optional<Piece> before_halves(const Piece& piece, Stores& stores);
  std::optional<Piece> before_shuffle(const Piece& piece);

  const Touches& touches_;
  ThreadTables& tables_;
  SharedMemory shared_;
};

/// The bytes of a value, or of each lane if it is a vector. 0 if that is no whole number.
std::int64_t lane_bytes(const llvm::Value& value);

/// Whether an instruction does nothing but move bytes within a thread or a warp.
bool is_move(const llvm::Value& value);

}  // namespace strideguard::ir
