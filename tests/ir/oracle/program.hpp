#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "ptx.hpp"
#include "scalar.hpp"

// A kernel with a register for each lane of each value, so that a step looks nothing up.

namespace strideguard::oracle {

/// The registers of a value. Vectors and structs are flattened.
struct Slot {
  std::size_t first = 0;
  std::size_t lanes = 0;
  unsigned width = 0;  ///< In bits, of a lane that is an integer or a pointer; otherwise 0.
};

struct Step {
  const llvm::Instruction* instruction = nullptr;
  Slot result{};
  std::vector<Slot> operands{};
  Ptx ptx{};
};

struct Program {
  Program(std::string_view ir, std::string_view name);

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  const llvm::Function* kernel = nullptr;
  std::vector<Scalar> registers;  ///< As a launch starts: the constants, and nothing else known.
  std::vector<Slot> parameters;
  llvm::DenseMap<const llvm::BasicBlock*, std::vector<Step>> blocks;
};

std::size_t lanes_of(const llvm::Type* type);

}  // namespace strideguard::oracle
