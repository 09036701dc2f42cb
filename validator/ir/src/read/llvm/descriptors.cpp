#include "read/llvm/descriptors.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Operator.h>

#include <map>

// A draft begins with a store that clears it, so a field that no edit sets is 0. One thread makes
// the edits, either under a predicate or in a block of their own that the other threads go round.

namespace strideguard::ir {
namespace {

/// The value of each field and axis.
using Fields = std::map<std::pair<std::string, std::int64_t>, llvm::Value*>;

/// The block that runs just before this one in a thread that skips nothing, or null.
const llvm::BasicBlock* block_before(const llvm::BasicBlock& block) {
  if (const llvm::BasicBlock* only = block.getSinglePredecessor()) return only;
  if (!block.hasNPredecessors(2)) return nullptr;
  for (const llvm::BasicBlock* side : llvm::predecessors(&block)) {
    if (llvm::is_contained(llvm::predecessors(&block), side->getSinglePredecessor())) return side;
  }
  return nullptr;
}

bool clears(const Touch& touch) {
  const auto is_zero = [](llvm::Value* part) {
    return llvm::isa<llvm::Constant>(part) && llvm::cast<llvm::Constant>(part)->isNullValue();
  };
  return !touch.stored.empty() && llvm::all_of(touch.stored, is_zero);
}

/// The fields of a draft when it is published. They are empty if its beginning is not found.
Fields fields_of(const Publication& publication, const Touches& touches) {
  constexpr int max_instructions = 2000;
  Fields fields;
  const llvm::Instruction* at = publication.instruction;
  for (int steps = 0; steps < max_instructions; ++steps) {
    const llvm::BasicBlock* before = at->getPrevNode() ? nullptr : block_before(*at->getParent());
    at = before != nullptr ? before->getTerminator() : at->getPrevNode();
    if (at == nullptr) break;
    if (const auto edit = touches.edits.find(at); edit != touches.edits.end()) {
      if (edit->second.draft != publication.draft) break;
      fields.try_emplace({edit->second.field, edit->second.axis}, edit->second.value);
    }
    for (const Touch& touch : touches.of(*at)) {
      if (touch.is_shared && touch.kind != Access::Kind::load)
        return clears(touch) ? fields : Fields{};
    }
  }
  return {};
}

std::optional<Descriptor> descriptor_of(const Fields& fields, std::size_t rank) {
  // By PTX's code for a type. The later codes are for elements that are smaller than a byte.
  constexpr std::array element_sizes{1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
  // A descriptor of ragged rows has sizes of 2^30 and more, and offsets that wrap on purpose.
  constexpr std::int64_t ragged_size = std::int64_t{1} << 30;
  const auto field = [&](const char* name, std::int64_t axis = 0) -> llvm::Value* {
    const auto found = fields.find({name, axis});
    return found == fields.end() ? nullptr : found->second;
  };
  const auto number = [&](const char* name, std::int64_t axis = 0) -> std::int64_t {
    const llvm::Value* value = field(name, axis);
    const auto* constant = llvm::dyn_cast_or_null<llvm::ConstantInt>(value);
    return value == nullptr ? 0 : constant != nullptr ? constant->getSExtValue() : -1;
  };
  const auto type = static_cast<std::size_t>(number("elemtype"));
  const llvm::Value* base = field("global_address");
  if (base == nullptr || !base->getType()->isPointerTy() || type >= element_sizes.size() ||
      number("rank") + 1 != static_cast<std::int64_t>(rank) || number("interleave_layout") != 0)
    return std::nullopt;
  Descriptor descriptor{field("global_address"), element_sizes[type], {}};
  for (std::int64_t axis = 0; axis < static_cast<std::int64_t>(rank); ++axis) {
    const Descriptor::Axis& added = descriptor.axes.emplace_back(Descriptor::Axis{
        field("global_dim", axis), field("global_stride", axis - 1), number("box_dim", axis)});
    if (added.size == nullptr || (axis > 0 && added.stride == nullptr) || added.box <= 0 ||
        number("element_stride", axis) != 1 || number("global_dim", axis) >= ragged_size)
      return std::nullopt;
  }
  return descriptor;
}

}  // namespace

std::vector<std::optional<Descriptor>> find_descriptors(llvm::Function& kernel,
                                                        const Touches& touches) {
  std::vector<std::optional<Descriptor>> descriptors(touches.tile_copies.size());
  if (touches.publications.empty() || !is_triton(kernel)) return descriptors;
  const llvm::DominatorTree tree(kernel);
  for (const auto& [copy, descriptor] : llvm::zip(touches.tile_copies, descriptors)) {
    const llvm::Value* address = copy.descriptor->stripPointerCasts();
    const auto is_its_own = [&](const Publication& each) {
      return each.descriptor->stripPointerCasts() == address;
    };
    if (copy.corner.empty() || llvm::count_if(touches.publications, is_its_own) != 1) continue;
    const Publication& publication = *llvm::find_if(touches.publications, is_its_own);
    if (tree.dominates(publication.instruction, copy.instruction))
      descriptor = descriptor_of(fields_of(publication, touches), copy.corner.size());
  }
  return descriptors;
}

bool is_in_a_parameter(const llvm::Value& address) {
  const auto* cast = llvm::dyn_cast<llvm::PtrToIntOperator>(&address);
  llvm::SmallVector<const llvm::Value*> objects;
  llvm::getUnderlyingObjects(cast != nullptr ? cast->getPointerOperand() : &address, objects);
  return llvm::all_of(objects, [](const llvm::Value* object) {
    const auto* parameter = llvm::dyn_cast<llvm::Argument>(object);
    return parameter != nullptr && parameter->hasByValAttr();
  });
}

}  // namespace strideguard::ir
