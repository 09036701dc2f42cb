#pragma once

#include "read/llvm/descriptors.hpp"
#include "read/llvm/touches.hpp"

// Finds the parameters from which each address may come. A tensor can be `safe` only if every use
// of its pointer is seen.
//
// The method is pointer provenance and escape analysis, forwards along the def-use chains of each
// pointer parameter. A pointer escapes if it is used in a way that cannot be followed, such as
// being stored or handed to a function.
//
// For example, if x is parameter 0, then `p = x + 4` has the root 0, and loading the float at p is
// a Touch of 4 bytes. After `table[0] = p`, x has escaped, and can be `undecided` at best.

namespace strideguard::ir {

/// What a kernel's instructions do with memory, and which parameter each pointer comes from.
class Memory {
 public:
  using Roots = llvm::SmallVector<unsigned, 1>;

  /// The kernel's first `given` parameters are its caller's, and the rest are Triton's scratch.
  Memory(llvm::Function& kernel, const Touches& touches, std::size_t given);

  std::span<const Touch> touches(const llvm::Value& instruction) const {
    return touches_.of(instruction);
  }
  Roots roots(const llvm::Value& pointer) const { return roots_.lookup(&pointer); }
  /// The instruction that takes a pointer parameter out of sight, if any does.
  const llvm::Instruction* escape(unsigned parameter) const { return escapes_.lookup(parameter); }
  /// Whether a call is to inline PTX that exchanges nothing with other threads.
  bool is_local_ptx(const llvm::CallBase& call) const { return touches_.local_ptx.contains(&call); }
  /// Whether inline PTX uses a value other than in an address or as a descriptor's stride.
  bool is_sunk(const llvm::Value& value) const { return sinks_.contains(&value); }
  /// The descriptor of each tile copy, if it is known.
  const std::vector<std::optional<Descriptor>>& descriptors() const { return descriptors_; }

 private:
  void add_descriptor_sinks(const llvm::Function& kernel, std::size_t given);
  void follow(const llvm::Argument& parameter);

  const Touches& touches_;
  std::vector<std::optional<Descriptor>> descriptors_;
  llvm::DenseMap<const llvm::Value*, const llvm::Instruction*> sinks_;
  llvm::DenseMap<const llvm::Value*, Roots> roots_;
  llvm::DenseMap<unsigned, const llvm::Instruction*> escapes_;
};

/// Whether an instruction's result may be this operand, or a lane of it, unchanged.
bool is_passed_on(const llvm::Use& use);

/// Whether an address that is made an integer is only tested for its alignment.
bool only_low_bits_are_used(const llvm::Value& address, int depth = 0);

/// Whether an address may be some tensor's without coming from a pointer parameter.
bool is_hidden(const llvm::Value& address);

}  // namespace strideguard::ir
