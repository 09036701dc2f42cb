#include <set>
#include <utility>

#include "limits.hpp"
#include "read/llvm/translator.hpp"

// The part of the Translator that says where each loaded value is read, for a replay. For example,
// `tl.load(labels + row, row < n, other=0)` is one leaf, and its meaning is
// `row < n ? read(labels + 8 * row) : 0`.
//
// The meanings are made once all accesses are known, so that they change no other expression.

namespace strideguard::ir {

void Translator::note_load(Id leaf, const llvm::Instruction& instruction, unsigned lane) {
  LoadedPart part{&instruction, lane, 1};
  if (const auto* member = llvm::dyn_cast<llvm::ExtractValueInst>(&instruction)) {
    const llvm::Value* whole = member->getAggregateOperand();
    const auto* record = llvm::dyn_cast<llvm::StructType>(whole->getType());
    const auto* call = llvm::dyn_cast<llvm::CallBase>(whole);
    if (record == nullptr || call == nullptr || member->getType()->isVectorTy()) return;
    part = {call, member->getIndices()[0], record->getNumElements()};
  } else if (const auto* lanes = llvm::dyn_cast<llvm::FixedVectorType>(instruction.getType())) {
    part.count = lanes->getNumElements();
  }
  const std::span<const Touch> touches = memory_.touches(*part.instruction);
  if (touches.size() == 1 && touches[0].kind == Access::Kind::load && touches[0].gives_result)
    loads_.try_emplace(leaf, part);
}

std::optional<Id> Translator::from_part(const LoadedPart& part, int bits) {
  const Touch& touch = memory_.touches(*part.instruction)[0];
  const Block block = part.instruction->getParent();
  const Memory::Roots roots = memory_.roots(*touch.address);
  const std::int64_t bytes = touch.width / part.count;
  const bool is_ptx = llvm::isa<llvm::CallBase>(part.instruction);
  if (roots.size() != 1 || roots[0] >= summary_.parameters.size() || bytes < 1 ||
      8 * bytes > bits || (is_ptx && touch.otherwise.size() != part.count))
    return std::nullopt;
  const Id start = built_.constant(64, touch.displacement + part.index * bytes);
  const Id address = built_.binary(Op::add, value(touch.address, block), start);
  const Id read = built_.resized(touch.is_signed ? Op::sign_extend : Op::zero_extend,
                                 built_.read(roots[0], address, static_cast<int>(8 * bytes)), bits);
  if (touch.predicate == nullptr) return read;
  const llvm::Value* other = touch.otherwise[part.index];
  const bool is_known = other != nullptr && bits_of(*other->getType()) == bits;
  const Id otherwise = is_known ? value(other, block) : built_.fresh(Op::unknown, bits);
  return built_.select(value(touch.predicate, block), read, otherwise);
}

std::optional<Id> Translator::meaning_of(Id leaf, int depth) {
  std::optional<Id> meaning = built_.meaning_of(leaf);
  if (meaning || depth > limits::depth) return meaning;
  if (const auto substitution = built_.substitution_of(leaf)) {
    if (const std::optional<Id> of_source = meaning_of(substitution->source, depth + 1))
      meaning = built_.substituted(*of_source, substitution->old_leaf, substitution->replacement);
  } else if (const auto part = loads_.find(leaf); part != loads_.end()) {
    meaning = from_part(LoadedPart(part->second), built_[leaf].bits);
  }
  if (meaning) built_.define(leaf, *meaning);
  return meaning;
}

void Translator::define_loads() {
  std::vector<Id> roots;
  for (const Access& access : summary_.accesses)
    roots.insert(roots.end(), {access.offset, access.condition});
  for (const Loop& loop : summary_.loops) {
    for (const LoopTest& test : loop.tests)
      roots.insert(roots.end(), {test.first, test.step, test.limit});
  }
  const std::size_t most = built_.size() + limits::meaning_nodes;
  std::set<Id> seen;
  for (int round = 0; round < limits::indirections && !roots.empty(); ++round) {
    for (const Id id : built_.cone(std::exchange(roots, {}))) {
      if (built_[id].op != Op::loaded || built_.size() > most || !seen.insert(id).second) continue;
      if (const std::optional<Id> meaning = meaning_of(id, 0)) roots.push_back(*meaning);
    }
  }
}

}  // namespace strideguard::ir
