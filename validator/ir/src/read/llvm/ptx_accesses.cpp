#include "read/llvm/ptx_accesses.hpp"

#include "read/llvm/ptx_operands.hpp"
#include "read/ptx/opcodes.hpp"

// Reads the operands of the instructions that opcodes.hpp knows, and of those that make and use
// TMA descriptors.

namespace strideguard::ir {
namespace {

/// The members of a list, or else the operand itself.
std::span<const PtxOperand> members_of(const PtxOperand& operand) {
  return operand.kind == PtxOperand::Kind::list ? std::span(operand.parts) : std::span(&operand, 1);
}

class AccessLifter {
 public:
  AccessLifter(const PtxStatement& instruction, llvm::Value* guard, llvm::CallBase& call,
               PtxRegisters& registers, Touches& touches)
      : instruction_(instruction),
        operands_(instruction.operands),
        guard_(guard),
        call_(call),
        registers_(registers),
        touches_(touches) {}

  bool lift() {
    if (instruction_.is("tensormap.replace.tile")) return add_edit();
    if (instruction_.is("tensormap.cp_fenceproxy")) return add_publication();
    if (instruction_.is("cp") && instruction_.has("tensor")) return add_tile_copy();
    const std::optional<PtxAccess> access = access_of(instruction_);
    return access && add_touch(*access);
  }

 private:
  void require(llvm::Value* condition) {
    guard_ = guard_ == nullptr ? condition : registers_.builder().CreateAnd(guard_, condition);
  }

  void sink_all_but(std::size_t first, std::size_t second) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (i != first && i != second) registers_.sink(operands_[i]);
    }
  }

  bool add_touch(const PtxAccess& access) {
    const PtxOperand& address = operands_[access.address];
    Touch touch{.kind = access.kind,
                .address = registers_.held(address.name),
                .displacement = address.number,
                .width = access.width,
                .align = access.width,
                .is_shared = !may_reach_global(instruction_)};
    if (touch.address == nullptr || (access.size && !read_size(access, touch))) return false;
    if (!touch.address->getType()->isPointerTy()) registers_.sink(touch.address);
    touch.is_shared |= is_shared_pointer(*touch.address);
    if (access.may_skip_bytes) require(registers_.unknown(1));
    touch.predicate = guard_;
    touch.gives_result = !access.size && access.address == 1 && fills_outputs(operands_[0]);
    if (touch.gives_result) {
      for (const PtxOperand& part : members_of(operands_[0]))
        touch.otherwise.emplace_back(registers_.held(part.name));
      touch.is_signed =
          instruction_.has("s8") || instruction_.has("s16") || instruction_.has("s32");
    }
    if (!access.size && access.kind == Access::Kind::store) {
      for (const PtxOperand& part : members_of(operands_[1]))
        touch.stored.emplace_back(registers_.held(part.name));
      if (llvm::is_contained(touch.stored, nullptr)) touch.stored.clear();
    }
    const bool has_destination = !access.size && access.address == 1;
    sink_all_but(access.address, has_destination ? 0 : touch.stored.empty() ? access.address : 1);
    touches_.by_instruction[&call_].push_back(std::move(touch));
    return true;
  }

  /// Whether these registers are the call's outputs, in their order.
  static bool fills_outputs(const PtxOperand& destination) {
    unsigned number = 0;
    return std::ranges::all_of(members_of(destination), [&](const PtxOperand& part) {
      return part.name == operand_name(number++);
    });
  }

  bool read_size(const PtxAccess& access, Touch& touch) {
    constexpr std::int64_t bulk_alignment = 16;
    llvm::Value* size = registers_.read(operands_[*access.size], 32);
    const auto* fixed = llvm::dyn_cast_or_null<llvm::ConstantInt>(size);
    if (fixed != nullptr && !fixed->isZero()) {
      touch.width = static_cast<std::int64_t>(fixed->getZExtValue());
    } else if (access.is_bulk && size != nullptr) {
      touch.width = 1;
      touch.length = size;
    } else {
      return false;
    }
    touch.align = access.is_bulk ? bulk_alignment : touch.width;
    // After its size, a cp.async may say how much of the source it reads, or to read none of it.
    const std::size_t limit = *access.size + 1;
    const std::size_t policies = instruction_.has("L2::cache_hint") ? 1 : 0;
    if (access.is_bulk || operands_.size() <= limit + policies) return true;
    touch.source_size = registers_.read(operands_[limit], 32);
    if (touch.source_size != nullptr) return true;
    llvm::Value* is_ignored = registers_.read(operands_[limit], 1);
    require(is_ignored ? registers_.builder().CreateNot(is_ignored) : registers_.unknown(1));
    return true;
  }

  /// The value of an address that has no displacement, or null.
  llvm::Value* exact_address(const PtxOperand& operand) const {
    const bool is_exact = operand.kind == PtxOperand::Kind::address && operand.number == 0;
    return is_exact ? registers_.held(operand.name) : nullptr;
  }

  bool add_edit() {
    const bool has_axis = operands_.size() == 3 && operands_[1].kind == PtxOperand::Kind::number;
    if (instruction_.opcode.size() < 4 || (operands_.size() != 2 && !has_axis)) return false;
    const DescriptorEdit edit{exact_address(operands_[0]), instruction_.opcode[3],
                              has_axis ? operands_[1].number : 0,
                              registers_.read(operands_.back(), instruction_.has("b64") ? 64 : 32)};
    return edit.draft != nullptr && edit.value != nullptr && is_shared_pointer(*edit.draft) &&
           touches_.edits.try_emplace(&call_, edit).second;
  }

  bool add_publication() {
    if (operands_.size() < 2) return false;
    const Publication made{&call_, exact_address(operands_[0]), exact_address(operands_[1])};
    if (made.descriptor == nullptr || made.draft == nullptr) return false;
    touches_.publications.push_back(made);
    return true;
  }

  bool add_tile_copy() {
    const auto tensor = std::ranges::find_if(operands_, [](const PtxOperand& each) {
      return each.kind == PtxOperand::Kind::address && !each.parts.empty();
    });
    if (tensor == operands_.end() || exact_address(*tensor) == nullptr) return false;
    TileCopy copy{&call_,
                  instruction_.has("reduce")    ? Access::Kind::atomic
                  : tensor == operands_.begin() ? Access::Kind::store
                                                : Access::Kind::load,
                  exact_address(*tensor), guard_};
    for (const PtxOperand& coordinate : members_of(tensor->parts[0]))
      copy.corner.emplace_back(registers_.read(coordinate, 32));
    const auto is_other_mode = [](const std::string& part) {
      return part.starts_with("tile::") || part.starts_with("im2col");
    };
    if (std::ranges::any_of(instruction_.opcode, is_other_mode) ||
        llvm::is_contained(copy.corner, nullptr))
      copy.corner.clear();
    for (const PtxOperand& part : tensor->parts) registers_.sink(part);
    const std::size_t place = tensor - operands_.begin();
    sink_all_but(place, place);
    touches_.tile_copies.push_back(std::move(copy));
    return true;
  }

  const PtxStatement& instruction_;
  const std::vector<PtxOperand>& operands_;
  llvm::Value* guard_;
  llvm::CallBase& call_;
  PtxRegisters& registers_;
  Touches& touches_;
};

}  // namespace

bool add_ptx_access(const PtxStatement& instruction, llvm::Value* guard, llvm::CallBase& call,
                    PtxRegisters& registers, Touches& touches) {
  return AccessLifter(instruction, guard, call, registers, touches).lift();
}

}  // namespace strideguard::ir
