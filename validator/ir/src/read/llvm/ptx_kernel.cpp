#include "read/llvm/ptx_kernel.hpp"

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/summary.hpp>

#include "limits.hpp"
#include "read/llvm/ptx_instructions.hpp"

// The control flow and the source lines of a kernel. ptx_instructions.cpp has the rest.

namespace strideguard::ir {
namespace {

/// Follows `.loc`, and gives the innermost line that is in the kernel's own file.
class SourceLines {
 public:
  SourceLines(const PtxModule& source, llvm::LLVMContext& context)
      : source_(source), context_(context) {}

  llvm::MDNode* current() const { return current_; }

  void move_to(const PtxStatement& statement) {
    const PtxPlace& place = statement.place;
    own_file_ = own_file_.value_or(place.file);
    const auto file = source_.files.find(place.file);
    if (place.file != own_file_ && statement.inlined_at) {
      current_ = known_[*statement.inlined_at];
    } else if (file == source_.files.end() || place.line == 0) {
      current_ = nullptr;
    } else {
      const std::string text = detail::line_text(file->second, static_cast<int>(place.line));
      current_ = llvm::MDNode::get(context_, llvm::MDString::get(context_, text));
    }
    known_[place] = current_;
  }

 private:
  const PtxModule& source_;
  llvm::LLVMContext& context_;
  std::optional<std::int64_t> own_file_;
  std::map<PtxPlace, llvm::MDNode*> known_;
  llvm::MDNode* current_ = nullptr;
};

class KernelLifter {
 public:
  KernelLifter(const PtxModule& source, PtxFrame& frame, std::span<const PtxStatement> statements)
      : frame_(frame),
        builder_(frame.builder()),
        statements_(statements),
        lines_(source, builder_.getContext()) {}

  void lift() {
    find_labels();
    go_on_in(new_block());  // The first block has the variables, and no branch may go to it.
    std::size_t begun = 0;
    for (const PtxStatement& each : statements_) {
      switch (each.kind) {
        case PtxStatement::Kind::scope_begin:
          open_.push_back(++begun);
          frame_.begin_scope();
          break;
        case PtxStatement::Kind::scope_end:
          open_.pop_back();
          frame_.end_scope();
          break;
        case PtxStatement::Kind::declaration:
          frame_.declare(each);
          break;
        case PtxStatement::Kind::place:
          lines_.move_to(each);
          break;
        case PtxStatement::Kind::label:
          go_on_in(label(each.opcode[0]).block);
          break;
        case PtxStatement::Kind::instruction:
          lift(each);
      }
    }
    builder_.CreateRetVoid();
  }

 private:
  struct Label {
    llvm::BasicBlock* block;
    const PtxStatement* next;  ///< The statement after it, if there is one.
  };

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(builder_.getContext(), "", &frame_.function());
  }

  void go_on_in(llvm::BasicBlock* block) {
    builder_.CreateBr(block);
    builder_.SetInsertPoint(block);
  }

  /// A label belongs to its scope, since inline PTX may repeat a name.
  void find_labels() {
    std::vector<std::size_t> open{0};
    std::size_t begun = 0;
    for (const PtxStatement& each : statements_) {
      if (each.kind == PtxStatement::Kind::scope_begin) open.push_back(++begun);
      if (each.kind == PtxStatement::Kind::scope_end) open.pop_back();
      if (open.empty() || open.size() > limits::brackets)
        throw UnreadableIr("its braces do not match, or are nested too deeply");
      if (each.kind != PtxStatement::Kind::label) continue;
      const PtxStatement* next = &each == &statements_.back() ? nullptr : &each + 1;
      if (!labels_.try_emplace({open.back(), each.opcode[0]}, Label{new_block(), next}).second)
        throw UnreadableIr(
            detail::concat("it has the label ", detail::excerpt(each.opcode[0]), " twice"));
    }
  }

  const Label& label(std::string_view name) const {
    for (const std::size_t scope : llvm::reverse(open_)) {
      if (const auto found = labels_.find({scope, name}); found != labels_.end())
        return found->second;
    }
    throw UnreadableIr(
        detail::concat("it jumps to ", detail::excerpt(name), ", which is no label"));
  }

  llvm::Value* read_or_unknown(const PtxOperand& operand, unsigned bits) {
    llvm::Value* value = frame_.read(operand, bits);
    return value != nullptr ? value : frame_.unknown(bits);
  }

  void lift(const PtxStatement& instruction) {
    if (instruction.is("branchtargets")) return;
    const bool is_branch = instruction.is("bra");
    if (is_branch && instruction.operands.size() != 1) throw UnreadableIr("a branch has no target");
    llvm::BasicBlock* target = is_branch ? label(instruction.operands[0].name).block : nullptr;
    llvm::BasicBlock* after = nullptr;
    if (instruction.predicate) {
      llvm::Value* holds = read_or_unknown(*instruction.predicate, 1);
      llvm::BasicBlock* taken = is_branch ? target : new_block();
      builder_.CreateCondBr(holds, taken, after = new_block());
      builder_.SetInsertPoint(is_branch ? after : taken);
      if (is_branch) return;
    }
    if (is_branch) {
      builder_.CreateBr(target);
    } else if (instruction.is("brx")) {
      lift_table(instruction);
    } else if (instruction.is("ret") || instruction.is("exit") || instruction.is("trap")) {
      builder_.CreateRetVoid();
    } else {
      lift_instruction(instruction, lines_.current(), frame_);
      if (after != nullptr) go_on_in(after);
      return;
    }
    builder_.SetInsertPoint(after != nullptr ? after : new_block());
  }

  /// `brx.idx i, table`, which a `switch` may become.
  void lift_table(const PtxStatement& instruction) {
    const PtxStatement* table =
        instruction.operands.size() == 2 ? label(instruction.operands[1].name).next : nullptr;
    if (table == nullptr || !table->is("branchtargets") || table->operands.empty())
      throw UnreadableIr("a branch has no table of targets");
    llvm::SwitchInst* choice = builder_.CreateSwitch(read_or_unknown(instruction.operands[0], 32),
                                                     label(table->operands.back().name).block);
    for (std::uint32_t i = 0; i + 1 < table->operands.size(); ++i)
      choice->addCase(builder_.getInt32(i), label(table->operands[i].name).block);
  }

  PtxFrame& frame_;
  llvm::IRBuilder<>& builder_;
  std::span<const PtxStatement> statements_;
  SourceLines lines_;
  std::vector<std::size_t> open_{0};  ///< The scopes, numbered in the order in which they begin.
  std::map<std::pair<std::size_t, std::string_view>, Label> labels_;
};

}  // namespace

llvm::Function& lift_kernel(const PtxModule& source, const PtxKernel& kernel,
                            llvm::Module& module) {
  PtxFrame frame(module, kernel.symbol, parameters_of(kernel));
  const std::optional<std::vector<PtxStatement>> statements = parse_ptx(kernel.body);
  if (!statements) throw UnreadableIr("the kernel has a statement that is not valid PTX");
  KernelLifter(source, frame, *statements).lift();
  frame.promote();
  for (const auto& [directive, attribute] :
       {std::pair{".reqntid", "nvvm.reqntid"}, {".reqnctapercluster", "nvvm.cluster_dim"}}) {
    if (const std::string numbers = directive_of(kernel, directive); !numbers.empty())
      frame.function().addFnAttr(attribute, numbers);
  }
  return frame.function();
}

}  // namespace strideguard::ir
