#pragma once

#include <llvm/ADT/StringMap.h>

#include "read/llvm/ptx_arithmetic.hpp"
#include "read/llvm/touches.hpp"

// The registers of one piece of inline PTX, as values of LLVM's. An address or a predicate may be
// worked out inside the text, where no analysis of the IR can see it.
//
// The method is symbolic execution: each instruction of integer arithmetic becomes LLVM's own, just
// before the call. A register is null if its value is not known. A known value that goes into an
// unknown one is recorded as a Sink, so that no pointer drops out of sight unnoticed.
//
// For example, if $1 is %t, then `setp.lt.u32 p, $1, 16` adds `icmp ult i32 %t, 16`, and the
// register p holds that comparison.

namespace strideguard::ir {

class PtxRegisters final : public PtxArithmetic {
 public:
  PtxRegisters(llvm::CallBase& call, std::vector<Sink>& sinks)
      : PtxArithmetic(call.getContext()), call_(call), sinks_(sinks) {
    builder().SetInsertPoint(&call);
  }

  /// The value of a register, of whatever type.
  llvm::Value* held(llvm::StringRef name) const { return values_.lookup(name); }
  llvm::Value* read(const PtxOperand& operand, unsigned bits) override;
  /// Sets a register in the threads for which `guard` holds, or in all if it is null.
  void write(llvm::StringRef name, llvm::Value* value, llvm::Value* guard = nullptr);

  void sink(llvm::Value* value);
  /// Records each register that an operand mentions as a Sink.
  void sink(const PtxOperand& operand);
  /// Records each register that outlives the text as a Sink, since other PTX may go on to use it.
  void sink_survivors();

  void begin_scope() { scopes_.emplace_back(); }
  void declare(const std::string& name);
  void end_scope();

 private:
  struct Declared {
    std::string name;
    bool hides_another = false;
  };

  bool is_declared(llvm::StringRef name) const;

  llvm::CallBase& call_;
  std::vector<Sink>& sinks_;
  llvm::StringMap<llvm::Value*> values_;  ///< A register that was never set has no entry.
  std::vector<std::vector<Declared>> scopes_;
};

}  // namespace strideguard::ir
