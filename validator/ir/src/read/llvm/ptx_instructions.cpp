#include "read/llvm/ptx_instructions.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <bit>

#include <strideguard/detail/text.hpp>

#include "read/llvm/touches.hpp"
#include "read/ptx/opcodes.hpp"

namespace strideguard::ir {
namespace {

/// The members of a list or of `p|q`, or else the operand itself.
std::span<const PtxOperand> lanes_in(const PtxOperand& operand) {
  return operand.parts.empty() ? std::span(&operand, 1) : std::span(operand.parts);
}

/// Whether a call is to one of CUDA's own functions, which reach no tensor that they are not given.
bool calls_the_library(const PtxStatement& call) {
  const auto callee = std::ranges::find(call.operands, PtxOperand::Kind::name, &PtxOperand::kind);
  return callee != call.operands.end() &&
         std::ranges::any_of(
             std::array{"__internal_", "__assertfail", "vprintf", "__nv_", "__cuda_sm"},
             [&](const char* start) { return callee->name.starts_with(start); });
}

class InstructionLifter {
 public:
  InstructionLifter(const PtxStatement& instruction, llvm::MDNode* line, PtxFrame& frame)
      : instruction_(instruction),
        operands_(instruction.operands),
        line_(line),
        frame_(frame),
        builder_(frame.builder()) {}

  void lift() {
    if (is_hint(instruction_) || lift_conversion() || lift_move() || lift_access()) return;
    llvm::Value* result = frame_.compute(instruction_);
    const bool is_signed = instruction_.is("cvt") && instruction_.opcode.size() > 1 &&
                           instruction_.opcode[1][0] == 's';
    if (result == nullptr || !frame_.write(operands_[0].name, result, is_signed)) lift_unknown();
  }

 private:
  template <class Instruction>
  Instruction* with_line(Instruction* made) const {
    made->setMetadata(ptx_line, line_);
    return made;
  }

  /// A call that takes these values. The reader takes a function whose name starts with "__nv" to
  /// depend on nothing else, as those of libdevice do.
  llvm::Value* call(bool is_pure, llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments) {
    const std::string name =
        detail::concat(is_pure ? "__nv.ptx." : "ptx.", result->isVectorTy() ? "v" : "",
                       result->getScalarSizeInBits());
    return with_line(builder_.CreateCall(frame_.function().getParent()->getOrInsertFunction(
                                             name, llvm::FunctionType::get(result, true)),
                                         arguments));
  }

  /// A generic address of global memory passes through a pointer, which shows that it is one.
  bool lift_conversion() {
    if (!instruction_.is("cvta") || operands_.size() != 2 ||
        frame_.width_of(operands_[0].name) != 64)
      return false;
    llvm::Value* address = frame_.read(operands_[1], 64);
    if (address == nullptr) return false;
    if (instruction_.has("global")) {
      address = builder_.CreatePtrToInt(builder_.CreateIntToPtr(address, builder_.getPtrTy()),
                                        address->getType());
    } else if (!instruction_.has("param")) {
      if (instruction_.has("to")) return false;
      address = frame_.elsewhere(call(true, address->getType(), address));
    }
    return frame_.write(operands_[0].name, address);
  }

  /// The lanes as one vector, or null if one of them cannot be read.
  llvm::Value* packed(std::span<const PtxOperand> lanes, unsigned bits) {
    if (lanes.size() == 1) return frame_.read(lanes[0], bits);
    llvm::Value* vector = llvm::PoisonValue::get(
        llvm::FixedVectorType::get(builder_.getIntNTy(bits), static_cast<unsigned>(lanes.size())));
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      llvm::Value* lane = frame_.read(lanes[i], bits);
      if (lane == nullptr) return nullptr;
      vector = builder_.CreateInsertElement(vector, lane, i);
    }
    return vector;
  }

  llvm::Type* type_of_lanes(std::size_t count, unsigned bits) {
    llvm::Type* lane = builder_.getIntNTy(bits);
    return count == 1 ? lane : llvm::FixedVectorType::get(lane, static_cast<unsigned>(count));
  }

  void unpack(llvm::Value* value, std::span<const PtxOperand> lanes) {
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      llvm::Value* lane = lanes.size() == 1 ? value : builder_.CreateExtractElement(value, i);
      // A value that goes where it cannot be followed is used in an unknown way.
      if (!frame_.write(lanes[i].name, lane, instruction_.opcode.back()[0] == 's') &&
          lanes[i].name != "_")
        call(false, builder_.getVoidTy(), lane);
    }
  }

  /// A `mov` of a float, or one that packs or unpacks lanes.
  bool lift_move() {
    const unsigned bits = bits_of_ptx_type(instruction_.opcode.back(), "bf");
    if (!instruction_.is("mov") || instruction_.opcode.size() != 2 || operands_.size() != 2 ||
        bits == 0)
      return false;
    const std::span<const PtxOperand> to = lanes_in(operands_[0]);
    const std::span<const PtxOperand> from = lanes_in(operands_[1]);
    if (operands_[1].kind > PtxOperand::Kind::list || bits % to.size() != 0 ||
        bits % from.size() != 0)
      return false;
    llvm::Value* value = packed(from, bits / static_cast<unsigned>(from.size()));
    if (value == nullptr) return false;
    unpack(builder_.CreateBitCast(
               value, type_of_lanes(to.size(), bits / static_cast<unsigned>(to.size()))),
           to);
    return true;
  }

  /// The pointer for an address operand. It is into shared memory for any memory that holds no
  /// tensor.
  llvm::Value* pointer_to(const PtxOperand& address) {
    const unsigned width = frame_.width_of(address.name);
    const bool is_in_parameter =
        instruction_.has("param") && (width > 0 || frame_.is_parameter(address.name));
    const bool is_followed = is_in_parameter || may_reach_global(instruction_);
    llvm::Value* base =
        frame_.read({PtxOperand::Kind::name, address.name}, is_followed || width == 0 ? 64 : width);
    if (base == nullptr) base = frame_.unknown(64);
    if (!is_followed) {
      constexpr unsigned shared_space = 3;
      return builder_.CreatePtrAdd(llvm::ConstantPointerNull::get(builder_.getPtrTy(shared_space)),
                                   width > 0 ? base : frame_.unknown(64));
    }
    if (address.number != 0) base = builder_.CreateAdd(base, builder_.getInt64(address.number));
    return builder_.CreateIntToPtr(base, builder_.getPtrTy());
  }

  bool lift_access() {
    const std::optional<PtxAccess> access = access_of(instruction_);
    if (!access || access->may_skip_bytes) return false;
    if (access->size) return lift_copy(*access);
    constexpr std::int64_t widest = 32;
    const std::span<const PtxOperand> lanes = lanes_in(operands_[1 - access->address]);
    const auto bytes = static_cast<unsigned>(access->width);
    if (access->width > widest || !std::has_single_bit(bytes) || bytes % lanes.size() != 0)
      return false;
    const unsigned bits = 8 * bytes / static_cast<unsigned>(lanes.size());
    const PtxOperand& address = operands_[access->address];
    if (access->kind == Access::Kind::load) {
      llvm::Value* value = lanes.size() == 1 && instruction_.has("param")
                               ? frame_.scalar_at(address, bits)
                               : nullptr;
      if (value == nullptr) {
        value = with_line(builder_.CreateAlignedLoad(type_of_lanes(lanes.size(), bits),
                                                     pointer_to(address), llvm::Align(bytes)));
      }
      unpack(value, lanes);
    } else if (access->kind == Access::Kind::store) {
      llvm::Value* value = packed(lanes, bits);
      if (value == nullptr) return false;
      llvm::StoreInst* store =
          with_line(builder_.CreateAlignedStore(value, pointer_to(address), llvm::Align(bytes)));
      if (instruction_.has("relaxed") || instruction_.has("release"))
        store->setAtomic(llvm::AtomicOrdering::Monotonic);
    } else {
      std::vector<llvm::Value*> sources;
      for (const PtxOperand& each : std::span(operands_).subspan(access->address + 1))
        add_values(each, sources);
      llvm::Value* value = call(true, builder_.getIntNTy(8 * bytes), sources);
      llvm::Value* old =
          with_line(builder_.CreateAtomicRMW(llvm::AtomicRMWInst::Xchg, pointer_to(address), value,
                                             llvm::Align(bytes), llvm::AtomicOrdering::Monotonic));
      if (access->address == 1)
        unpack(builder_.CreateBitCast(old, type_of_lanes(lanes.size(), bits)), lanes);
    }
    return true;
  }

  /// An asynchronous copy becomes inline PTX, whose reader knows it.
  bool lift_copy(const PtxAccess& access) {
    std::string text = llvm::join(instruction_.opcode, ".");
    std::vector<llvm::Value*> arguments;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const PtxOperand& each = operands_[i];
      const bool is_address = each.kind == PtxOperand::Kind::address;
      text += i == 0 ? " " : ", ";
      if (each.kind == PtxOperand::Kind::number) {
        text += detail::concat(each.number);
        continue;
      }
      text += detail::concat(is_address ? "[$" : "$", arguments.size(), is_address ? "]" : "");
      const unsigned width = frame_.width_of(each.name);
      llvm::Value* value =
          width > 0 ? frame_.read({PtxOperand::Kind::name, each.name}, width) : nullptr;
      if (value == nullptr && !is_address) return false;
      arguments.push_back(i == access.address ? pointer_to(each)
                          : value != nullptr  ? value
                                              : frame_.unknown(32));
    }
    std::vector<llvm::Type*> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &llvm::Value::getType);
    auto* type = llvm::FunctionType::get(builder_.getVoidTy(), types, false);
    const std::string constraints = llvm::join(std::vector<std::string>(types.size(), "r"), ",");
    with_line(
        builder_.CreateCall(llvm::InlineAsm::get(type, text + ";", constraints, true), arguments));
    return true;
  }

  /// Adds the registers that an operand mentions. False if it has one that cannot be read.
  bool add_values(const PtxOperand& operand, std::vector<llvm::Value*>& values) {
    bool is_read = true;
    if (const unsigned width = frame_.width_of(operand.name); width > 0) {
      values.push_back(frame_.read({PtxOperand::Kind::name, operand.name}, width));
    } else if (!operand.name.empty()) {
      llvm::Value* value = frame_.read({PtxOperand::Kind::name, operand.name}, 32);
      if (value != nullptr) values.push_back(value);
      is_read = value != nullptr;
    }
    for (const PtxOperand& part : operand.parts) is_read &= add_values(part, values);
    return is_read;
  }

  void lift_unknown() {
    const bool writes = has_results(instruction_) && !instruction_.is("call");
    bool is_pure = is_arithmetic(instruction_);
    std::vector<llvm::Value*> sources;
    for (const PtxOperand& operand : std::span(operands_).subspan(writes ? 1 : 0)) {
      is_pure &= add_values(operand, sources);
      if (operand.kind == PtxOperand::Kind::address && may_reach_global(instruction_))
        sources.push_back(pointer_to(operand));
    }
    if (instruction_.is("call") && !calls_the_library(instruction_))
      sources.push_back(builder_.CreateIntToPtr(frame_.unknown(64), builder_.getPtrTy()));
    if (is_pure && writes && lift_pairs(sources)) return;
    llvm::Value* result = call(is_pure, builder_.getInt64Ty(), sources);
    if (!writes && !instruction_.is("call")) return;
    for (const PtxOperand& each :
         operands_.empty() ? std::span<const PtxOperand>() : lanes_in(operands_[0])) {
      // Each result is a value of its own, and the first call has taken the sources.
      const unsigned width = frame_.width_of(each.name);
      if (width > 0 && (writes || operands_[0].kind != PtxOperand::Kind::name))
        frame_.write(each.name, call(is_pure, builder_.getIntNTy(width), result));
    }
  }

  /// Arithmetic on pairs of floats keeps the two apart, as an elementwise kernel must.
  bool lift_pairs(std::vector<llvm::Value*> sources) {
    const unsigned bits = frame_.width_of(operands_[0].name);
    const auto is_pair = [&](const llvm::Value* each) {
      return each->getType()->isIntegerTy(bits);
    };
    if (!instruction_.opcode.back().ends_with("x2") || instruction_.is("cvt") || bits < 32 ||
        !std::ranges::all_of(sources, is_pair))
      return false;
    llvm::Type* pair = type_of_lanes(2, bits / 2);
    for (llvm::Value*& each : sources) each = builder_.CreateBitCast(each, pair);
    return frame_.write(operands_[0].name, builder_.CreateBitCast(call(true, pair, sources),
                                                                  builder_.getIntNTy(bits)));
  }

  const PtxStatement& instruction_;
  const std::vector<PtxOperand>& operands_;
  llvm::MDNode* line_;
  PtxFrame& frame_;
  llvm::IRBuilder<>& builder_;
};

}  // namespace

void lift_instruction(const PtxStatement& instruction, llvm::MDNode* line, PtxFrame& frame) {
  InstructionLifter(instruction, line, frame).lift();
}

}  // namespace strideguard::ir
