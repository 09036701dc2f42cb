#pragma once

#include <llvm/ADT/StringMap.h>

#include "read/llvm/ptx_arithmetic.hpp"
#include "read/ptx/module.hpp"

// The registers and the parameters of a whole kernel of PTX. PTX writes a register many times, and
// LLVM a value only once, so each register is a local variable until LLVM's mem2reg promotes it.
//
// Every register is an integer of its width, and so is every address. For example, `.reg .f32
// %f<3>` declares three variables of 32 bits, and `mov.u64 %rd1, p` for a struct p is `ptrtoint p`.

namespace strideguard::ir {

class PtxFrame final : public PtxArithmetic {
 public:
  /// Adds the function to the module, with an empty first block. A struct is passed `byval`.
  PtxFrame(llvm::Module& module, std::string_view symbol, std::vector<PtxParameter> parameters);

  llvm::Function& function() const { return *function_; }

  void begin_scope() { scopes_.emplace_back(); }
  void declare(const PtxStatement& declaration);
  void end_scope() { scopes_.pop_back(); }

  /// A register that is wider than `bits` is truncated.
  llvm::Value* read(const PtxOperand& operand, unsigned bits) override;
  /// The width of a register, or 0 for any other name.
  unsigned width_of(llvm::StringRef name);
  /// Extends the value to the register's width. False if there is no such register.
  bool write(llvm::StringRef name, llvm::Value* value, bool is_signed = false);

  /// Some bytes of a parameter that is no struct. Null if the address is of anything else.
  llvm::Value* scalar_at(const PtxOperand& address, unsigned bits);
  bool is_parameter(llvm::StringRef name) const { return positions_.contains(name); }
  /// An integer that is this far into memory which holds no tensor, such as a global variable.
  llvm::Value* elsewhere(llvm::Value* offset);

  /// Turns the variables into values, once every block is complete.
  void promote();

 private:
  struct Scope {
    llvm::StringMap<std::pair<unsigned, std::int64_t>> declared;  ///< A width and a count.
    llvm::StringMap<llvm::AllocaInst*> used;  ///< Null for a register that is not followed.
  };

  /// Nothing if no scope declares it.
  std::optional<llvm::AllocaInst*> find(llvm::StringRef name);
  llvm::Value* symbol(llvm::StringRef name, unsigned bits);

  std::vector<PtxParameter> parameters_;
  llvm::StringMap<unsigned> positions_;
  llvm::StringMap<llvm::Value*> specials_;
  llvm::Function* function_;
  llvm::Constant* elsewhere_;
  std::vector<Scope> scopes_{1};
  std::vector<llvm::AllocaInst*> variables_;
};

}  // namespace strideguard::ir
