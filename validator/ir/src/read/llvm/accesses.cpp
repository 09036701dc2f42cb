#include "read/llvm/accesses.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>

#include <algorithm>
#include <map>

#include <strideguard/detail/text.hpp>

#include "read/llvm/dependences.hpp"
#include "read/llvm/linearity.hpp"
#include "read/llvm/tiles.hpp"

// Visits the blocks in reverse post-order, and merges accesses that are the same. It also notes why
// a pointer cannot be followed, and models a memcpy or memset of variable length as a loop: n = 100
// bytes are 100 accesses of 1 byte.

namespace strideguard::ir {
namespace {

using detail::concat;
using llvm::dyn_cast;

/// The innermost line in the kernel's own file.
std::string line_of(const llvm::Instruction& instruction) {
  if (const llvm::MDNode* line = instruction.getMetadata(ptx_line)) {
    const auto* text = line->getNumOperands() == 1
                           ? llvm::dyn_cast_or_null<llvm::MDString>(line->getOperand(0))
                           : nullptr;
    return text != nullptr ? text->getString().str() : "";
  }
  const llvm::DILocation* place = instruction.getDebugLoc().get();
  const llvm::DISubprogram* kernel = instruction.getFunction()->getSubprogram();
  if (place == nullptr || kernel == nullptr) return "";
  while (place->getInlinedAt() != nullptr && place->getFilename() != kernel->getFilename())
    place = place->getInlinedAt();
  return place->getLine() == 0
             ? ""
             : detail::line_text(place->getFilename(), static_cast<int>(place->getLine()));
}

std::string escape_text(const llvm::Instruction& user) {
  // In PTX the cast is the reader's own, and what comes after it has the line.
  const bool is_cast =
      llvm::isa<llvm::PtrToIntInst>(user) && !user.getDebugLoc() && !user.use_empty();
  const std::string line =
      line_of(is_cast ? *llvm::cast<llvm::Instruction>(user.user_back()) : user);
  const std::string at = line.empty() ? "" : concat(" at ", line);
  if (llvm::isa<llvm::PtrToIntInst>(user)) return concat("it is made an integer", at);
  if (const auto* store = dyn_cast<llvm::StoreInst>(&user)) {
    const bool is_local =
        llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(store->getPointerOperand()));
    return concat("it is stored", at, is_local ? " in a local variable, which -O2 may remove" : "");
  }
  const auto* call = dyn_cast<llvm::CallBase>(&user);
  if (call != nullptr && call->getCalledOperand()->getName().starts_with("ptx."))
    return concat("it goes into an instruction that is not understood", at);
  if (call != nullptr && call->getCalledFunction() != nullptr) {
    return concat("it is handed to ", detail::excerpt(call->getCalledFunction()->getName()), at);
  }
  const bool is_ptx = call != nullptr && call->isInlineAsm();
  return concat("it goes into ", is_ptx ? "inline PTX, such as a TMA descriptor's" : "a struct",
                at);
}

class Reader {
 public:
  Reader(llvm::Function& kernel, const Touches& touches, Summary& summary)
      : kernel_(kernel),
        summary_(summary),
        built_(summary.expressions),
        touches_(touches),
        memory_(kernel, touches, summary.parameters.size()),
        translator_(kernel, memory_, summary) {}

  void read() {
    llvm::ReversePostOrderTraversal<const llvm::Function*> blocks(&kernel_);
    const bool is_tangled =
        llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(blocks, translator_.loops());
    for (unsigned number = 0; number < summary_.parameters.size(); ++number) {
      Formal& formal = summary_.parameters[number];
      if (formal.kind == Formal::Kind::integer)
        formal.only_addresses = reaches_only_addresses(*kernel_.getArg(number), memory_);
      if (const llvm::Instruction* user = memory_.escape(number))
        formal.escape = escape_text(*user);
      if (is_tangled && formal.kind == Formal::Kind::pointer)
        formal.escape = "the kernel jumps into the middle of a loop";
    }
    find_hidden_pointers();
    if (is_tangled) return;
    for (const llvm::BasicBlock* block : blocks) {
      for (const llvm::Instruction& instruction : *block) {
        for (const Touch& touch : memory_.touches(instruction)) read(instruction, touch);
      }
    }
    for (const auto& [copy, descriptor] : llvm::zip(touches_.tile_copies, memory_.descriptors())) {
      if (descriptor &&
          translator_.dominators().isReachableFromEntry(copy.instruction->getParent()))
        read(copy, *descriptor);
    }
    if (touches_.tile_copies.empty())
      summary_.dependences = find_dependences(kernel_, memory_, translator_, accesses_);
    translator_.define_loads();
  }

 private:
  /// An address is this far into this parameter, if the condition holds.
  struct Place {
    std::size_t pointer;
    Id offset;
    Id condition;
  };

  void find_hidden_pointers() {
    bool& loads_pointers = summary_.loads_pointers;
    for (const auto& [instruction, touches] : touches_.by_instruction) {
      for (const Touch& touch : touches)
        loads_pointers = loads_pointers || (!touch.is_shared && is_hidden(*touch.address));
    }
    for (const Handle& address : touches_.stray_addresses) loads_pointers |= is_hidden(*address);
    for (const auto& [copy, descriptor] : llvm::zip(touches_.tile_copies, memory_.descriptors())) {
      summary_.has_hidden_pointers |= !descriptor;
      loads_pointers |=
          descriptor ? is_hidden(*descriptor->base) : !is_in_a_parameter(*copy.descriptor);
    }
    summary_.has_hidden_pointers |= loads_pointers;
  }

  void read(const llvm::Instruction& instruction, const Touch& touch) {
    summary_.may_lock |=
        touch.kind == Access::Kind::atomic && !touch.is_shared && !instruction.use_empty();
    const std::vector<Place> places = places_in(*touch.address, instruction.getParent());
    if (places.empty()) return;
    const Id condition = path_of(touch, instruction.getParent());
    for (const Place& place : places) {
      const Id offset =
          built_.binary(Op::add, place.offset, built_.constant(64, touch.displacement));
      Access access{place.pointer,       touch.kind, touch.width,
                    touch.align,         offset,     built_.both(condition, place.condition),
                    line_of(instruction)};
      if (touch.length != nullptr) {
        const Id length = translator_.value(touch.length, instruction.getParent());
        access.condition = built_.both(access.condition, is_not_zero(length));
        accesses_[&touch].push_back(add(each_byte(access, length)));
      }
      accesses_[&touch].push_back(add(std::move(access)));
    }
  }

  void read(const TileCopy& copy, const Descriptor& descriptor) {
    const Translator::Block block = copy.instruction->getParent();
    const std::vector<Place> places = places_in(*descriptor.base, block);
    if (places.empty()) return;
    const Id condition = path_of({.predicate = copy.predicate}, block);
    for (const Access& part : tile_accesses(copy, descriptor, translator_, summary_)) {
      if (built_.constant_in(part.condition) == 0) continue;
      for (const Place& place : places) {
        const Id is_reached = built_.both(condition, place.condition);
        add({place.pointer, part.kind, part.width, part.align,
             built_.binary(Op::add, place.offset, part.offset),
             built_.both(is_reached, part.condition), line_of(*copy.instruction)});
      }
    }
  }

  /// Adds an access unless the summary has it already, and returns its number.
  std::size_t add(Access access) {
    const auto [known, is_new] =
        numbers_.try_emplace(std::tuple(access.pointer, access.kind, access.width, access.align,
                                        access.offset, access.condition),
                             summary_.accesses.size());
    if (is_new) summary_.accesses.push_back(std::move(access));
    return known->second;
  }

  /// The places among the parameters that an address may be, with unknown offsets if need be.
  std::vector<Place> places_in(const llvm::Value& address, Translator::Block block) {
    Memory::Roots roots = memory_.roots(address);
    const bool has_one_source = roots.size() == 1;
    llvm::erase_if(roots, [&](unsigned root) { return root >= summary_.parameters.size(); });
    if (roots.empty()) return {};
    std::vector<Place> places = places_of(translator_.value(&address, block));
    if (!places.empty()) return places;
    const Id is_this_one = has_one_source ? built_.constant(1, 1) : built_.fresh(Op::unknown, 1);
    for (const unsigned root : roots)
      places.push_back({root, built_.fresh(Op::unknown, 64), is_this_one});
    return places;
  }

  Id is_not_zero(Id number) {
    return built_.negation(
        built_.binary(Op::equal, number, built_.constant(built_[number].bits, 0)));
  }

  Id path_of(const Touch& touch, Translator::Block block) {
    Id condition = translator_.reaches(block);
    if (touch.predicate != nullptr)
      condition = built_.both(condition, translator_.value(touch.predicate, block));
    if (touch.source_size != nullptr)
      condition = built_.both(condition,
                              reads_all(translator_.value(touch.source_size, block), touch.width));
    return condition;
  }

  /// The condition under which a cp.async reads its whole width. It is unknown for a copy that may
  /// read only a part, since that may or may not reach a faulty byte.
  Id reads_all(Id size, std::int64_t width) {
    const Node node = built_[size];
    if (node.op == Op::constant && (node.value == 0 || node.value == width) && node.bits > 1) {
      return built_.constant(1, node.value != 0);
    }
    if (node.op != Op::select) return built_.fresh(Op::unknown, 1);
    const Id if_true = reads_all(node.operands[1], width);
    return built_.select(node.operands[0], if_true, reads_all(node.operands[2], width));
  }

  /// A memcpy or memset of variable length, as a loop over bytes. The caller adds an access for the
  /// first byte, which alone must be aligned.
  Access each_byte(Access access, Id length) {
    const std::int64_t loop =
        add_counted_loop(summary_, built_.resized(Op::zero_extend, length, 64));
    access.condition = built_.both(access.condition, built_.leaf(Op::runs, 1, loop));
    access.offset = built_.binary(Op::add, access.offset, built_.leaf(Op::counter, 64, loop));
    access.align = 1;
    return access;
  }

  /// The places that an address may be. It is empty if some alternative leads to no parameter. In a
  /// sum, the address is always the left operand.
  std::vector<Place> places_of(Id address) {
    if (const auto known = places_.find(address); known != places_.end()) return known->second;
    const Node node = built_[address];
    std::vector<Place> places;
    if (node.op == Op::pointer) {
      places = {
          {static_cast<std::size_t>(node.value), built_.constant(64, 0), built_.constant(1, 1)}};
    } else if (node.op == Op::add) {
      places = places_of(node.operands[0]);
      for (Place& place : places)
        place.offset = built_.binary(Op::add, place.offset, node.operands[1]);
    } else if (node.op == Op::select) {
      std::vector<Place> if_true = places_of(node.operands[1]);
      places = either(node.operands[0], std::move(if_true), places_of(node.operands[2]));
    }
    return places_[address] = places;
  }

  /// The places of a select between two addresses: one for each parameter that either side has.
  std::vector<Place> either(Id condition, std::vector<Place> places,
                            const std::vector<Place>& otherwise) {
    if (places.empty() || otherwise.empty()) return {};
    for (Place& place : places) {
      const auto other = std::ranges::find(otherwise, place.pointer, &Place::pointer);
      const bool is_on_both = other != otherwise.end();
      if (is_on_both) place.offset = built_.select(condition, place.offset, other->offset);
      place.condition = built_.select(condition, place.condition,
                                      is_on_both ? other->condition : built_.constant(1, 0));
    }
    for (const Place& other : otherwise) {
      if (std::ranges::count(places, other.pointer, &Place::pointer) > 0) continue;
      places.push_back(
          {other.pointer, other.offset, built_.both(built_.negation(condition), other.condition)});
    }
    return places;
  }

  llvm::Function& kernel_;
  Summary& summary_;
  Expressions& built_;
  const Touches& touches_;
  Memory memory_;
  Translator translator_;
  AccessesOf accesses_;
  std::map<Id, std::vector<Place>> places_;
  std::map<std::tuple<std::size_t, Access::Kind, std::int64_t, std::int64_t, Id, Id>, std::size_t>
      numbers_;
};

}  // namespace

void read_accesses(llvm::Function& kernel, Summary& summary) {
  Touches touches = find_touches(kernel);
  add_exchanges(kernel, touches, summary);
  Reader(kernel, touches, summary).read();
}

}  // namespace strideguard::ir
