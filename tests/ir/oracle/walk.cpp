#include "walk.hpp"

#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include <map>
#include <optional>
#include <utility>

#include "program.hpp"

namespace strideguard::oracle {
namespace {

using llvm::cast;
using llvm::Instruction;

constexpr std::int64_t warp_size = 32;

/// SplitMix64's finaliser.
std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  std::uint64_t x = a + (b + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

std::int64_t volume(const Triple& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

Triple unflatten(std::int64_t index, const Triple& sizes) {
  return {index % sizes[0], index / sizes[0] % sizes[1], index / sizes[0] / sizes[1]};
}

/// Where a member starts among the flattened lanes of a struct or an array.
std::size_t first_lane(const llvm::Type* type, llvm::ArrayRef<unsigned> indices) {
  std::size_t lane = 0;
  for (const unsigned index : indices) {
    const auto member = [&](unsigned i) {
      return type->getContainedType(type->isArrayTy() ? 0 : i);
    };
    for (unsigned before = 0; before < index; ++before) lane += lanes_of(member(before));
    type = member(index);
  }
  return lane;
}

class Machine {
 public:
  Machine(const Program& program, const WalkedLaunch& launch)
      : program_(program),
        layout_(program.module->getDataLayout()),
        launch_(launch),
        registers_(program.registers) {
    for (const llvm::Argument& argument : program.kernel->args()) bind(argument);
  }

  Walk run() && {
    try {
      for (std::int64_t block = 0; block < volume(launch_.grid); ++block) {
        block_ = unflatten(block, launch_.grid);
        for (std::int64_t thread = 0; thread < volume(launch_.block); ++thread) run_thread(thread);
      }
    } catch (const GiveUp& reason) {
      walk_.gave_up = reason.what();
    }
    return std::move(walk_);
  }

 private:
  /// A scalar stands for every lane, as a select's condition or a GEP's base may.
  Scalar& at(Slot slot, std::size_t lane = 0) {
    return registers_[slot.first + (slot.lanes == 1 ? 0 : lane)];
  }

  template <class Function>
  void set(const Step& step, Function value_of_lane) {
    for (std::size_t i = 0; i < step.result.lanes; ++i) at(step.result, i) = value_of_lane(i);
  }

  void forget(const Step& step) {
    set(step, [](std::size_t) { return Scalar{}; });
  }

  std::uint64_t guess() const { return mix(launch_.seed, steps_) & 1; }

  void bind(const llvm::Argument& argument) {
    const unsigned position = argument.getArgNo();
    const Slot slot = program_.parameters[position];
    if (argument.hasByValAttr()) {
      at(slot).origin = Scalar::not_global;
    } else if (slot.width != 0 && position < launch_.arguments.size()) {
      at(slot) = known(launch_.arguments[position], slot.width);
      if (argument.getType()->isPointerTy()) at(slot).origin = static_cast<int>(position);
    }
  }

  // Control flow.

  void run_thread(std::int64_t index) {
    thread_ = unflatten(index, launch_.block);
    lane_ = index % warp_size;
    if (lane_ == 0) sent_by_first_lane_.clear();
    shuffles_done_.clear();

    const llvm::BasicBlock* previous = nullptr;
    const llvm::BasicBlock* current = &program_.kernel->getEntryBlock();
    while (current != nullptr) {
      std::span<const Step> steps = program_.blocks.find(current)->second;
      steps_ += std::ssize(steps);
      if (steps_ > launch_.step_limit) throw GiveUp("too many steps");
      steps = steps.subspan(take_phis(steps, previous));
      for (const Step& step : steps.first(steps.size() - 1)) execute(step);
      previous = std::exchange(current, successor(steps.back()));
    }
  }

  /// All read before any is written, since one may feed another. Returns how many there are.
  std::size_t take_phis(std::span<const Step> steps, const llvm::BasicBlock* previous) {
    incoming_.clear();
    std::size_t count = 0;
    while (const auto* phi = llvm::dyn_cast<llvm::PHINode>(steps[count].instruction)) {
      const Slot source = steps[count++].operands[phi->getBasicBlockIndex(previous)];
      for (std::size_t i = 0; i < source.lanes; ++i) incoming_.push_back(at(source, i));
    }
    auto next = incoming_.begin();
    for (const Step& step : steps.first(count)) set(step, [&](std::size_t) { return *next++; });
    return count;
  }

  std::uint64_t decide(Scalar condition) {
    if (condition.is_known) return condition.bits;
    ++walk_.guesses;
    return guess();
  }

  const llvm::BasicBlock* successor(const Step& step) {
    if (llvm::isa<llvm::ReturnInst>(step.instruction)) return nullptr;
    if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(step.instruction)) {
      const bool is_first = branch->isUnconditional() || decide(at(step.operands[0])) != 0;
      return branch->getSuccessor(is_first ? 0 : 1);
    }
    if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(step.instruction)) {
      const std::uint64_t value = decide(at(step.operands[0]));
      for (const auto& option : choice->cases()) {
        if (option.getCaseValue()->equalsInt(value)) return option.getCaseSuccessor();
      }
      return choice->getDefaultDest();
    }
    throw GiveUp(std::string("it reaches ") + step.instruction->getOpcodeName());
  }

  // Values.

  void execute(const Step& step) {
    const Instruction& instruction = *step.instruction;
    const unsigned opcode = instruction.getOpcode();
    const std::vector<Slot>& in = step.operands;
    if (instruction.isBinaryOp()) {
      if (step.result.width == 0) return;
      return set(step, [&](std::size_t i) {
        return apply_binary(opcode, at(in[0], i), at(in[1], i), step.result.width);
      });
    }
    if (instruction.isCast()) return set(step, [&](std::size_t i) { return convert(step, i); });
    switch (opcode) {
      case Instruction::FNeg:
      case Instruction::Fence:
        return;
      case Instruction::Alloca:
        return set(step, [](std::size_t) { return Scalar{.origin = Scalar::not_global}; });
      case Instruction::Freeze:
        return set(step, [&](std::size_t i) { return at(in[0], i); });
      case Instruction::FCmp:
        return set(step, [&](std::size_t) { return known(guess()); });
      case Instruction::ICmp:
        return set(step, [&](std::size_t i) {
          const auto predicate = cast<llvm::ICmpInst>(instruction).getPredicate();
          return compare(predicate, at(in[0], i), at(in[1], i), in[0].width);
        });
      case Instruction::Select:
        return set(step, [&](std::size_t i) { return select(step, i); });
      case Instruction::GetElementPtr:
        return set(step, [&](std::size_t i) { return element_address(step, i); });
      case Instruction::ExtractElement:
      case Instruction::InsertElement:
      case Instruction::ShuffleVector:
      case Instruction::ExtractValue:
      case Instruction::InsertValue:
        return set(step, [&](std::size_t i) { return move_lane(step, i); });
      case Instruction::Call:
        return call(step);
      default:
        return access_memory(step);
    }
  }

  Scalar select(const Step& step, std::size_t lane) {
    const Scalar condition = at(step.operands[0], lane);
    const Scalar a = at(step.operands[1], lane);
    const Scalar b = at(step.operands[2], lane);
    if (condition.is_known) return condition.bits != 0 ? a : b;
    if (a.origin != b.origin) return {};
    return a.is_known && b.is_known && a.bits == b.bits ? a : Scalar{.origin = a.origin};
  }

  Scalar convert(const Step& step, std::size_t lane) {
    const Slot from = step.operands[0];
    const unsigned width = step.result.width;
    if (from.width == 0 || width == 0) return {};
    if (from.lanes != step.result.lanes) return regroup(from, lane * width, width);
    const Scalar value = at(from, lane);
    if (width == from.width) return value;
    if (!value.is_known) return {};
    const bool is_signed = step.instruction->getOpcode() == Instruction::SExt;
    return known(is_signed ? sign_extended(value.bits, from.width) : value.bits, width);
  }

  /// Some of the bits of a value, whose lowest lane comes first.
  Scalar regroup(Slot from, std::size_t first_bit, unsigned width) {
    const unsigned piece = std::min(width, from.width);
    std::uint64_t bits = 0;
    for (unsigned done = 0; done < width; done += piece) {
      const Scalar lane = at(from, (first_bit + done) / from.width);
      if (!lane.is_known) return {};
      bits |= known(lane.bits >> ((first_bit + done) % from.width), piece).bits << done;
    }
    return known(bits, width);
  }

  Scalar move_lane(const Step& step, std::size_t lane) {
    const std::vector<Slot>& in = step.operands;
    const llvm::Type* whole = step.instruction->getOperand(0)->getType();
    if (const auto* extract = llvm::dyn_cast<llvm::ExtractValueInst>(step.instruction)) {
      return at(in[0], first_lane(whole, extract->getIndices()) + lane);
    }
    if (const auto* insert = llvm::dyn_cast<llvm::InsertValueInst>(step.instruction)) {
      const std::size_t first = first_lane(whole, insert->getIndices());
      return lane >= first && lane < first + in[1].lanes ? at(in[1], lane - first)
                                                         : at(in[0], lane);
    }
    if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(step.instruction)) {
      const int source = shuffle->getMaskValue(static_cast<unsigned>(lane));
      return source < 0 ? Scalar{} : at(in[source / in[0].lanes], source % in[0].lanes);
    }
    const Scalar index = at(in.back());
    if (!index.is_known || index.bits >= in[0].lanes) return {};
    if (llvm::isa<llvm::ExtractElementInst>(step.instruction)) return at(in[0], index.bits);
    return lane == index.bits ? at(in[1]) : at(in[0], lane);
  }

  Scalar element_address(const Step& step, std::size_t lane) {
    Scalar address = at(step.operands[0], lane);
    auto level = llvm::gep_type_begin(step.instruction);
    for (const Slot slot : std::span(step.operands).subspan(1)) {
      const Scalar index = at(slot, lane);
      if (!address.is_known || !index.is_known) return {.origin = address.origin};
      if (llvm::StructType* record = level.getStructTypeOrNull()) {
        const auto field = static_cast<unsigned>(index.bits);
        address.bits += layout_.getStructLayout(record)->getElementOffset(field).getFixedValue();
      } else {
        address.bits += sign_extended(index.bits, slot.width) *
                        level.getSequentialElementStride(layout_).getFixedValue();
      }
      ++level;
    }
    return address;
  }

  // Memory.

  /// Returns the touch, if it is one of global memory at a known place.
  std::optional<Touch> touch(Touch::Kind kind, Slot slot, std::int64_t width, std::uint64_t align,
                             std::int64_t displacement = 0) {
    const Scalar address = at(slot);
    if (address.origin == Scalar::not_global || width == 0) return std::nullopt;
    if (!address.is_known || address.origin == Scalar::no_origin) {
      ++walk_.untracked;
      return std::nullopt;
    }
    const std::uint64_t offset = address.bits + displacement - launch_.arguments[address.origin];
    return walk_.touches.emplace_back(Touch{.pointer = static_cast<std::size_t>(address.origin),
                                            .offset = static_cast<std::int64_t>(offset),
                                            .width = width,
                                            .align = static_cast<std::int64_t>(align),
                                            .kind = kind,
                                            .block = block_,
                                            .thread = thread_,
                                            .address_id = slot.first});
  }

  /// Gives each lane of the result its share of what was read.
  void receive(const Step& step, const std::optional<Touch>& read) {
    llvm::Type* type = step.instruction->getType();
    if (type->isStructTy()) type = type->getStructElementType(0);
    const unsigned bits = type->getScalarSizeInBits();
    if (!read || !type->isIntOrIntVectorTy() || bits > 64) return forget(step);
    const std::int64_t width = read->width / static_cast<std::int64_t>(step.result.lanes);
    set(step, [&](std::size_t i) {
      const auto offset = static_cast<std::int64_t>(read->offset + i * width);
      return known(launch_.memory ? launch_.memory(read->pointer, offset, width)
                                  : mix(mix(launch_.seed, read->pointer), offset) % 8,
                   bits);
    });
  }

  void access_memory(const Step& step) {
    const auto access = [&](Touch::Kind kind, const auto* instruction, const llvm::Value* value) {
      // Any other address space is shared, local or constant.
      if (instruction->getPointerAddressSpace() > 1) return std::optional<Touch>();
      const std::uint64_t width = layout_.getTypeStoreSize(value->getType()).getFixedValue();
      return touch(kind, step.operands[instruction->getPointerOperandIndex()],
                   static_cast<std::int64_t>(width), instruction->getAlign().value());
    };
    const Instruction* any = step.instruction;
    if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(any)) {
      receive(step, access(Touch::Kind::load, load, load));
    } else if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(any)) {
      const auto kind = store->isAtomic() ? Touch::Kind::atomic : Touch::Kind::store;
      access(kind, store, store->getValueOperand());
    } else if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(any)) {
      receive(step, access(Touch::Kind::atomic, update, update));
    } else if (const auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(any)) {
      // It always succeeds, so that a loop which retries comes to an end.
      access(Touch::Kind::atomic, swap, swap->getCompareOperand());
      at(step.result, 0) = at(step.operands[1]);
      at(step.result, 1) = known(1);
    } else {
      throw GiveUp(std::string("it cannot run ") + any->getOpcodeName());
    }
  }

  void fill_or_copy(const Step& step, const llvm::MemIntrinsic& intrinsic) {
    const Scalar length = at(step.operands[2]);
    if (!length.is_known) {
      ++walk_.untracked;
      return;
    }
    const auto width = static_cast<std::int64_t>(length.bits);
    const std::size_t earlier = walk_.touches.size();
    if (const auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&intrinsic)) {
      touch(Touch::Kind::load, step.operands[1], width,
            copy->getSourceAlign().valueOrOne().value());
    }
    touch(Touch::Kind::store, step.operands[0], width,
          intrinsic.getDestAlign().valueOrOne().value());
    for (Touch& each : std::span(walk_.touches).subspan(earlier)) each.is_run = true;
  }

  void run_ptx(const Step& step) {
    if (!step.ptx.is_understood) throw GiveUp("inline PTX that it cannot read");
    if (!step.ptx.access) return;
    const PtxAccess& access = *step.ptx.access;
    const auto slot_of = [&](PtxOperand operand) {
      return step.operands.at(operand.value - step.result.lanes);
    };
    const auto value_of = [&](PtxOperand operand) {
      return operand.is_register ? at(slot_of(operand)) : known(operand.value);
    };
    const Scalar predicate = access.predicate ? value_of(*access.predicate) : known(1);
    const Scalar size = access.source_size ? value_of(*access.source_size) : known(access.width);
    if (predicate.is_known && (predicate.bits != 0) == access.is_negated) {
      return set(step, [&](std::size_t i) {
        return step.ptx.fallbacks[i] ? value_of(*step.ptx.fallbacks[i]) : Scalar{};
      });
    }
    if (size.is_known && size.bits == 0) return;
    if (!predicate.is_known || !size.is_known) {
      ++walk_.untracked;
      return forget(step);
    }
    receive(step, touch(access.kind, slot_of(access.address), static_cast<std::int64_t>(size.bits),
                        access.width, access.displacement));
  }

  // Calls.

  std::optional<std::int64_t> special_register(llvm::StringRef name) const {
    if (!name.consume_front("llvm.nvvm.read.ptx.sreg.")) return std::nullopt;
    if (name == "laneid") return lane_;
    if (name == "warpsize") return warp_size;
    const int axis = name.back() - 'x';
    if (axis < 0) return std::nullopt;
    if (name.starts_with("tid.")) return thread_[axis];
    if (name.starts_with("ntid.")) return launch_.block[axis];
    if (name.starts_with("ctaid.")) return block_[axis];
    if (name.starts_with("nctaid.")) return launch_.grid[axis];
    return std::nullopt;
  }

  /// The first lane of a warp has run before the others, so what it sent is known to them.
  Scalar shuffle(const Step& step) {
    const std::pair turn{&step, shuffles_done_[&step]++};
    if (lane_ == 0) sent_by_first_lane_[turn] = at(step.operands[1]);
    const Scalar source = at(step.operands[2]);
    const Scalar segments = at(step.operands[3]);
    const bool is_broadcast = source.is_known && source.bits == 0 && segments.bits == warp_size - 1;
    return is_broadcast ? sent_by_first_lane_[turn] : Scalar{};
  }

  void call(const Step& step) {
    const auto& site = cast<llvm::CallInst>(*step.instruction);
    if (site.isInlineAsm()) return run_ptx(step);
    if (const auto* intrinsic = llvm::dyn_cast<llvm::MemIntrinsic>(&site)) {
      return fill_or_copy(step, *intrinsic);
    }
    if (llvm::isa<llvm::AssumeInst>(site)) return;
    const llvm::StringRef name = site.getCalledOperand()->getName();
    const llvm::Intrinsic::ID id = site.getIntrinsicID();
    if (const std::optional<std::int64_t> value = special_register(name)) {
      return set(step, [&](std::size_t) { return known(*value); });
    }
    // libdevice asks it how to round, which changes no address.
    if (name == "__nvvm_reflect") return set(step, [](std::size_t) { return known(0); });
    if (id == llvm::Intrinsic::nvvm_shfl_sync_idx_i32) {
      return set(step, [&](std::size_t) { return shuffle(step); });
    }
    const auto arguments = std::span(step.operands).first(site.arg_size());
    for (unsigned i = 0; i < arguments.size(); ++i) {
      if (site.getArgOperand(i)->getType()->isPointerTy() && at(arguments[i]).origin >= 0) {
        throw GiveUp("a pointer is passed to " + name.str());
      }
    }
    if (step.result.width == 0) return;
    set(step, [&](std::size_t i) {
      llvm::SmallVector<Scalar> lanes;
      for (const Slot slot : arguments) lanes.push_back(i < slot.lanes ? at(slot, i) : at(slot));
      return apply_intrinsic(id, lanes, step.result.width);
    });
  }

  const Program& program_;
  const llvm::DataLayout& layout_;
  const WalkedLaunch& launch_;
  std::vector<Scalar> registers_;
  std::vector<Scalar> incoming_;
  std::map<const Step*, int> shuffles_done_;
  std::map<std::pair<const Step*, int>, Scalar> sent_by_first_lane_;
  Triple block_{};
  Triple thread_{};
  std::int64_t lane_ = 0;
  std::int64_t steps_ = 0;
  Walk walk_;
};

}  // namespace

Walker::Walker(std::string_view ir, std::string_view kernel)
    : program_(std::make_unique<Program>(ir, kernel)) {}
Walker::Walker(Walker&&) noexcept = default;
Walker::~Walker() = default;

std::vector<ParameterKind> Walker::parameters() const {
  std::vector<ParameterKind> kinds;
  for (const llvm::Argument& argument : program_->kernel->args()) {
    const llvm::Type* type = argument.getType();
    if (type->isPointerTy() && !argument.hasByValAttr()) {
      kinds.push_back(ParameterKind::pointer);
    } else {
      kinds.push_back(type->isIntegerTy() ? ParameterKind::integer : ParameterKind::other);
    }
  }
  return kinds;
}

Walk Walker::walk(const WalkedLaunch& launch) const { return Machine(*program_, launch).run(); }

}  // namespace strideguard::oracle
