#include "read/llvm/inline_ptx.hpp"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <map>

#include "read/llvm/ptx_accesses.hpp"
#include "read/llvm/ptx_operands.hpp"
#include "read/ptx/opcodes.hpp"

// The control flow of inline PTX. A text with a loop is not run in order: each register that it
// writes is unknown throughout, and each of its statements may or may not be reached.

namespace strideguard::ir {
namespace {

using Statements = std::vector<PtxStatement>;

bool is_exit(const PtxStatement& each) {
  return each.is("exit") || each.is("trap") || each.is("ret");
}

/// The label to which a branch goes. It is empty if the branch chooses among several.
std::string target_of(const PtxStatement& branch) {
  return branch.is("bra") && branch.operands.size() == 1 ? branch.operands[0].name : "";
}

bool mentions_special_register(const PtxOperand& operand) {
  return operand.name.starts_with('%') ||
         std::ranges::any_of(operand.parts, mentions_special_register);
}

bool declares_too_many(const PtxStatement& statement) {
  constexpr std::int64_t max_registers = 1024;
  return statement.kind == PtxStatement::Kind::declaration &&
         std::ranges::any_of(statement.operands,
                             [](const PtxOperand& each) { return each.number > max_registers; });
}

struct Jumps {
  bool may_loop = false;   ///< Some branch may go elsewhere than forwards within the text.
  bool may_leave = false;  ///< Some branch goes to a label that is not in the text.
};

Jumps jumps_of(const Statements& statements) {
  Jumps jumps;
  llvm::StringSet<> passed;
  llvm::StringSet<> awaited;
  for (const PtxStatement& each : statements) {
    if (each.kind == PtxStatement::Kind::label) {
      jumps.may_loop |= !passed.insert(each.opcode[0]).second;  // Scopes may repeat a name.
      awaited.erase(each.opcode[0]);
    } else if (each.is("bra") || each.is("brx")) {
      const bool goes_back = passed.contains(target_of(each));
      jumps.may_loop |= goes_back;
      if (!goes_back) awaited.insert(target_of(each));
    }
  }
  jumps.may_leave = !awaited.empty();
  jumps.may_loop |= jumps.may_leave;
  return jumps;
}

class Lifter {
 public:
  Lifter(llvm::CallBase& call, Touches& touches)
      : call_(call), touches_(touches), registers_(call, touches.sinks) {}

  void lift(llvm::StringMap<std::optional<Statements>>& parsed) {
    const std::optional<std::string> text = bind_inputs(call_, registers_);
    if (!text) return give_up();
    const auto [entry, is_new] = parsed.try_emplace(*text);
    if (is_new) entry->second = parse_ptx(*text);
    if (!entry->second || std::ranges::any_of(*entry->second, declares_too_many)) return give_up();
    const Statements& statements = *entry->second;

    const Jumps jumps = jumps_of(statements);
    may_loop_ = jumps.may_loop;
    if (jumps.may_leave) exits_ = registers_.unknown(1);
    for (const PtxStatement& each : statements) {
      if (may_loop_ && each.kind == PtxStatement::Kind::instruction)
        forget_results(each, registers_.unknown(1));
    }
    for (const PtxStatement& each : statements) run(each);
    registers_.sink_survivors();
    bind_outputs(call_, registers_);
    if (is_local_) touches_.local_ptx.insert(&call_);
    add_exit();
  }

 private:
  /// Takes the text to do anything at all with its operands.
  void give_up() {
    for (llvm::Value* argument : call_.args()) registers_.sink(argument);
    touches_.stray_addresses.emplace_back(registers_.unknown(64));
    exits_ = registers_.unknown(1);
    add_exit();
  }

  /// The condition under which a thread runs an instruction. Null stands for always.
  llvm::Value* guard_of(const PtxStatement& instruction) {
    llvm::Value* reached = may_loop_ ? registers_.unknown(1) : nullptr;
    if (skips_ != nullptr) reached = registers_.builder().CreateNot(skips_);
    if (!instruction.predicate) return reached;
    llvm::Value* own = registers_.read(*instruction.predicate, 1);
    if (own == nullptr) own = registers_.unknown(1);
    return reached == nullptr ? own : registers_.builder().CreateAnd(reached, own);
  }

  /// Adds the threads for which `guard` holds to a set, of which null is the empty one.
  void include(llvm::Value*& threads, llvm::Value* guard) {
    if (guard == nullptr) guard = registers_.builder().getTrue();
    threads = threads == nullptr ? guard : registers_.builder().CreateOr(threads, guard);
  }

  /// Works out which threads pass over the next statement, since they have jumped or exited.
  void update_skips() {
    if (may_loop_) return;
    skips_ = exits_;
    for (const auto& [label, threads] : jumped_) include(skips_, threads);
  }

  void declare(const PtxOperand& registers) {
    if (registers.number == 0) registers_.declare(registers.name);
    for (std::int64_t i = 0; i < registers.number; ++i)
      registers_.declare(registers.name + std::to_string(i));
  }

  void run(const PtxStatement& statement) {
    switch (statement.kind) {
      case PtxStatement::Kind::scope_begin:
        return registers_.begin_scope();
      case PtxStatement::Kind::scope_end:
        return registers_.end_scope();
      case PtxStatement::Kind::declaration:
        for (const PtxOperand& each : statement.operands) declare(each);
        return;
      case PtxStatement::Kind::place:
        return;
      case PtxStatement::Kind::label:
        jumped_.erase(statement.opcode[0]);
        return update_skips();
      case PtxStatement::Kind::instruction:
        return run_instruction(statement, guard_of(statement));
    }
  }

  void run_instruction(const PtxStatement& instruction, llvm::Value* guard) {
    if (is_hint(instruction)) return;
    if (is_exit(instruction) || instruction.is("bra")) {
      include(is_exit(instruction) ? exits_ : jumped_[target_of(instruction)], guard);
      return update_skips();
    }
    is_local_ &= !is_collective(instruction) &&
                 std::ranges::none_of(instruction.operands, mentions_special_register);
    if (llvm::Value* result = may_loop_ ? nullptr : registers_.compute(instruction)) {
      note_write(instruction.operands[0].name);
      return registers_.write(instruction.operands[0].name, result, guard);
    }
    for (const PtxOperand& each : instruction.operands)
      is_local_ &= each.kind != PtxOperand::Kind::address;
    for (const std::string& name : results_of(instruction)) note_write(name);
    if (!add_ptx_access(instruction, guard, call_, registers_, touches_)) add_unknown(instruction);
    forget_results(instruction, guard);
  }

  void add_unknown(const PtxStatement& instruction) {
    if (instruction.is("call")) {
      touches_.stray_addresses.emplace_back(registers_.unknown(64));
      include(exits_, registers_.unknown(1));
      update_skips();
    }
    for (const PtxOperand& operand : instruction.operands) {
      registers_.sink(operand);
      if (operand.kind != PtxOperand::Kind::address || !may_reach_global(instruction)) continue;
      llvm::Value* address = registers_.held(operand.name);
      touches_.stray_addresses.emplace_back(address != nullptr ? address : registers_.unknown(64));
    }
  }

  /// The registers that an instruction may write, which are those of its first operand.
  static std::vector<std::string> results_of(const PtxStatement& instruction) {
    if (instruction.operands.empty()) return {};
    const PtxOperand& first = instruction.operands[0];
    if (first.kind == PtxOperand::Kind::address) return {};
    if (first.kind == PtxOperand::Kind::name) return {first.name};
    std::vector<std::string> names;
    names.reserve(first.parts.size());
    for (const PtxOperand& part : first.parts) names.push_back(part.name);
    return names;
  }

  void forget_results(const PtxStatement& instruction, llvm::Value* guard) {
    for (const std::string& name : results_of(instruction)) registers_.write(name, nullptr, guard);
  }

  /// Notes that an output no longer holds what an earlier load has put there.
  void note_write(const std::string& name) {
    const auto earlier = touches_.by_instruction.find(&call_);
    if (!name.starts_with('$') || earlier == touches_.by_instruction.end()) return;
    for (Touch& touch : earlier->second) touch.gives_result = false;
  }

  /// Makes the threads that exit in the text return from the kernel, just after the call.
  void add_exit() {
    if (exits_ == nullptr || call_.isTerminator()) return;
    llvm::BasicBlock* block = call_.getParent();
    llvm::BasicBlock* rest = block->splitBasicBlock(call_.getNextNode());
    llvm::BasicBlock* out = llvm::BasicBlock::Create(call_.getContext(), "", block->getParent());
    block->getTerminator()->eraseFromParent();
    llvm::IRBuilder<>(out).CreateRetVoid();
    llvm::IRBuilder<>(block).CreateCondBr(exits_, out, rest);
  }

  llvm::CallBase& call_;
  Touches& touches_;
  PtxRegisters registers_;
  std::map<std::string, llvm::Value*> jumped_;  ///< The threads on their way to each label.
  llvm::Value* exits_ = nullptr;
  llvm::Value* skips_ = nullptr;
  bool may_loop_ = false;
  bool is_local_ = true;
};

}  // namespace

void lift_inline_ptx(std::span<llvm::CallBase* const> calls, Touches& touches) {
  llvm::StringMap<std::optional<Statements>> parsed;
  for (llvm::CallBase* call : calls) Lifter(*call, touches).lift(parsed);
}

}  // namespace strideguard::ir
