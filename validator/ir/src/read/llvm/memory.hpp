#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>

#include <map>
#include <span>

#include "read/inline_ptx.hpp"

namespace strideguard::ir {

/// One access of an instruction, in LLVM's terms.
struct Touch {
  Access::Kind kind = Access::Kind::load;
  const llvm::Use* address = nullptr;
  std::int64_t displacement = 0;
  std::int64_t width = 1;
  std::int64_t align = 1;
  llvm::Value* length = nullptr;  ///< In place of a width that is no constant.
  llvm::Value* predicate = nullptr;
  bool is_negated = false;
  llvm::Value* source_size = nullptr;
  bool has_hidden_guard = false;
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
