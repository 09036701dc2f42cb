#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>

#include <map>
#include <span>

#include "read/inline_ptx.hpp"

// Finds the instructions that touch memory, and the parameters from which each address may come. A
// tensor can be `safe` only if every use of its pointer is seen.
//
// The method is pointer provenance and escape analysis, forwards along the def-use chains of each
// pointer parameter. A pointer escapes if it is used in a way that cannot be followed, such as
// being stored or handed to a function.
//
// For example, if x is parameter 0, then `p = x + 4` has the root 0, and loading the float at p is
// a Touch of 4 bytes. After `table[0] = p`, x has escaped, and can be `undecided` at best.

namespace strideguard::ir {

/// One access of an instruction, in LLVM's terms.
struct Touch {
  Access::Kind kind = Access::Kind::load;
  const llvm::Use* address = nullptr;
  std::int64_t displacement = 0;
  std::int64_t width = 1;
  std::int64_t align = 1;
  llvm::Value* length = nullptr;  ///< The bytes of a memcpy or memset, if `width` cannot say.
  llvm::Value* predicate = nullptr;
  bool is_negated = false;
  llvm::Value* source_size = nullptr;
  bool has_hidden_predicate = false;
  llvm::SmallVector<llvm::Value*, 4> stored{};  ///< Equal parts of what is stored, if it is known.
};

/// What a kernel's instructions do with memory, and which parameter each pointer comes from.
class Memory {
 public:
  using Roots = llvm::SmallVector<unsigned, 1>;

  explicit Memory(llvm::Function& kernel);

  std::span<const Touch> touches(const llvm::Value& instruction) const;
  Roots roots(const llvm::Value& pointer) const { return roots_.lookup(&pointer); }
  /// The instruction that takes a pointer parameter out of sight, if any does.
  const llvm::Instruction* escape(unsigned parameter) const { return escapes_.lookup(parameter); }
  /// Whether a call is to inline PTX that exchanges nothing with other threads.
  bool is_local_ptx(const llvm::CallBase& call) const;

 private:
  void add_touches(llvm::Instruction& instruction);
  void add_ptx(llvm::CallBase& call, const llvm::InlineAsm& text);
  void follow(const llvm::Argument& parameter);
  bool stays_in_sight(const llvm::Use& use) const;

  std::map<const llvm::InlineAsm*, Ptx> parsed_;
  llvm::DenseMap<const llvm::Value*, llvm::SmallVector<Touch, 0>> touches_;
  llvm::DenseMap<const llvm::Value*, Roots> roots_;
  llvm::DenseMap<unsigned, const llvm::Instruction*> escapes_;
};

/// Whether an address that is made an integer is only tested for its alignment.
bool only_low_bits_are_used(const llvm::Value& address, int depth = 0);

/// Whether an integer does nothing but take part in addresses.
bool reaches_only_addresses(const llvm::Argument& parameter);

}  // namespace strideguard::ir
