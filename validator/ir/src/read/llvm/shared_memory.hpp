#pragma once

#include <map>

#include "read/llvm/thread_tables.hpp"

// Finds the store whose bytes a thread loads from shared memory, and the thread that made it.
//
// The method is store-to-load forwarding on tables of addresses. It goes back from the load through
// straight-line code, to the latest store that covers the bytes. It gives up at a write whose
// addresses are not known, and if no barrier orders the two threads. This relies on all threads of
// a block taking the same way through the code, as they do in Triton's.
//
// For example, if thread t stores 8 bytes at 8 * t, and after a barrier loads those at 8 * (t ^ 1),
// then thread 6 gets what thread 7 has stored.

namespace strideguard::ir {

/// The place of some bytes in the registers of a block.
struct Piece {
  llvm::Value* value = nullptr;
  std::int64_t offset = 0;  ///< In bytes from the start of the value.
  std::int64_t thread = 0;

  friend bool operator==(const Piece&, const Piece&) = default;
};

inline constexpr std::int64_t warp_size = 32;

class SharedMemory {
 public:
  struct Source {
    Piece piece;
    llvm::Instruction* store = nullptr;
  };

  SharedMemory(const Touches& touches, ThreadTables& tables) : touches_(touches), tables_(tables) {}

  /// Where `size` bytes come from, which are in the result of a load from shared memory.
  std::optional<Source> source_of(const Piece& loaded, std::int64_t size);

 private:
  /// Which threads have passed a barrier between two instructions.
  enum class Order : std::uint8_t { thread, warp, block };

  /// The addresses of one load or store. Each thread moves its parts to or from these.
  struct Transfer {
    std::int64_t part_size = 0;
    llvm::SmallVector<llvm::Value*, 4> parts{};  ///< What a store stores.
    /// The address of each part in each thread, or -1 if a thread leaves it out.
    std::vector<ThreadTables::Table> addresses{};
    /// For a store, the part and the thread at each address.
    std::multimap<std::int64_t, std::pair<std::size_t, std::int64_t>> by_address{};
  };

  const Transfer& transfer_of(llvm::Instruction& instruction);
  Transfer plain_transfer(const llvm::Instruction& instruction, const Touch& touch);
  Transfer matrix_transfer(llvm::CallBase& call);
  const std::vector<std::pair<llvm::Instruction*, Order>>& stores_before(llvm::Instruction& load);

  const Touches& touches_;
  ThreadTables& tables_;
  std::unordered_map<const llvm::Instruction*, Transfer> transfers_;
  std::unordered_map<const llvm::Instruction*, std::vector<std::pair<llvm::Instruction*, Order>>>
      stores_before_;
};

/// Whether an instruction's result is loaded from shared memory.
bool loads_shared(const llvm::Value& instruction, const Touches& touches);

}  // namespace strideguard::ir
