#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/ValueHandle.h>

#include <span>

#include <strideguard/ir/summary.hpp>

// Lists what a kernel's instructions do with memory, in one form for LLVM's own instructions and
// for inline PTX. Every later analysis reads this list, so none of them has to know PTX.
//
// For example, `store float %v, ptr %p` and the PTX `st.global.f32 [$0], $1` with the operands %p
// and %v are both a Touch that stores 4 bytes at %p.

namespace strideguard::ir {

/// The kind of metadata in which an instruction that was lifted from PTX has its source line.
inline constexpr llvm::StringLiteral ptx_line = "ptx.line";

/// A value of LLVM's, or null. It follows the value if the reader replaces that with another.
using Handle = llvm::WeakTrackingVH;

/// One access of an instruction, in LLVM's terms.
struct Touch {
  Access::Kind kind = Access::Kind::load;
  Handle address{};
  std::int64_t displacement = 0;
  std::int64_t width = 1;
  std::int64_t align = 1;
  Handle length{};           ///< The bytes of a copy or a fill, if `width` cannot say.
  Handle predicate{};        ///< Null if the access is always made.
  Handle source_size{};      ///< The bytes that a cp.async reads.
  bool is_shared = false;    ///< It is in shared memory.
  bool gives_result = true;  ///< The instruction's result is the loaded bytes, in their order.
  llvm::SmallVector<Handle, 1> stored{};  ///< Equal parts of what is stored, if it is known.
  /// What each part of the result is if the load is not made. A part is null if that is not known.
  llvm::SmallVector<Handle, 0> otherwise{};
  bool is_signed = false;  ///< A register that is wider than its part gets the sign.
};

/// A value that an instruction uses in some way other than as an address.
struct Sink {
  Handle value;
  const llvm::Instruction* user = nullptr;
};

/// A `tensormap.replace`, which sets one field of a TMA descriptor in shared memory.
struct DescriptorEdit {
  Handle draft;
  std::string field;
  std::int64_t axis = 0;
  Handle value;
};

/// A `tensormap.cp_fenceproxy`, which copies a draft to the place where the copy engine reads it.
struct Publication {
  const llvm::Instruction* instruction = nullptr;
  Handle descriptor;
  Handle draft;
};

/// A copy between shared memory and the tensor of a TMA descriptor.
struct TileCopy {
  const llvm::Instruction* instruction = nullptr;
  Access::Kind kind = Access::Kind::load;
  Handle descriptor{};
  Handle predicate{};
  std::vector<Handle> corner{};  ///< Innermost axis first. Empty unless it copies one plain box.
};

struct Touches {
  std::span<const Touch> of(const llvm::Value& instruction) const {
    const auto found = by_instruction.find(&instruction);
    return found == by_instruction.end() ? std::span<const Touch>{} : found->second;
  }

  llvm::DenseMap<const llvm::Value*, llvm::SmallVector<Touch, 0>> by_instruction;
  /// What inline PTX uses other than in addresses, in `stored` and in the three lists below.
  std::vector<Sink> sinks;
  /// Addresses, perhaps of global memory, that go into an instruction which is not understood.
  std::vector<Handle> stray_addresses;
  /// The calls to inline PTX that exchange nothing with other threads.
  llvm::DenseSet<const llvm::Value*> local_ptx;

  llvm::DenseMap<const llvm::Instruction*, DescriptorEdit> edits;
  std::vector<Publication> publications;
  std::vector<TileCopy> tile_copies;
};

/// Lists a kernel's touches. It adds instructions to the kernel for what its inline PTX computes.
Touches find_touches(llvm::Function& kernel);

/// Whether a value is a pointer into the block's shared memory.
bool is_shared_pointer(const llvm::Value& value);

/// Whether Triton's compiler made this kernel.
bool is_triton(const llvm::Function& kernel);

}  // namespace strideguard::ir
