#include "read/llvm/moves.hpp"

#include <llvm/IR/PatternMatch.h>

#include "limits.hpp"

// A rule for each move, which says where some bytes of its result were just before.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::isa;

/// The mode of a shuffle of one word, such as "bfly". It is empty for any other value.
llvm::StringRef shuffle_mode(const llvm::Value& value) {
  const auto* call = dyn_cast<llvm::IntrinsicInst>(&value);
  llvm::StringRef name = call != nullptr ? call->getCalledFunction()->getName() : "";
  return name.consume_front("llvm.nvvm.shfl.sync.") && name.ends_with("32") ? name.split('.').first
                                                                            : "";
}

/// The whole bytes by which an instruction shifts a scalar to the right, if that is what it does.
std::optional<std::int64_t> bytes_shifted(const llvm::Value& value) {
  namespace pattern = llvm::PatternMatch;
  std::uint64_t bits = 0;
  if (value.getType()->isVectorTy() ||
      !match(&value, pattern::m_LShr(pattern::m_Value(), pattern::m_ConstantInt(bits))) ||
      bits % 8 != 0 || bits >= 64)
    return std::nullopt;
  return bits / 8;
}

/// The lane that an operand names, or -1 if it is no constant.
std::int64_t lane_in(const llvm::Value* index) {
  const auto* constant = dyn_cast<llvm::ConstantInt>(index);
  return constant != nullptr ? static_cast<std::int64_t>(constant->getLimitedValue(1 << 16)) : -1;
}

std::int64_t total_bytes(const llvm::Value& value) {
  const auto* vector = dyn_cast<llvm::FixedVectorType>(value.getType());
  return lane_bytes(value) * (vector != nullptr ? vector->getNumElements() : 1);
}

/// The step back through an instruction that packs or unpacks, and needs no table.
std::optional<Piece> before_packing(const Piece& piece, std::int64_t size) {
  auto* move = llvm::cast<llvm::Instruction>(piece.value);
  const auto in_operand = [&](unsigned i, std::int64_t offset) -> std::optional<Piece> {
    llvm::Value* operand = move->getOperand(i);
    const bool fits =
        offset >= 0 && (operand->getType()->isStructTy() || offset + size <= total_bytes(*operand));
    return fits ? std::optional(Piece{operand, offset, piece.thread}) : std::nullopt;
  };
  const std::int64_t each = lane_bytes(*move);
  if (each == 0) return std::nullopt;
  if (isa<llvm::BitCastInst, llvm::FreezeInst>(move)) return in_operand(0, piece.offset);
  const std::int64_t lane = piece.offset / each;
  const std::int64_t within = piece.offset % each;
  if (within + size > each) return std::nullopt;
  if (isa<llvm::CastInst>(move)) {
    const std::int64_t source = lane_bytes(*move->getOperand(0));
    return within + size <= source ? in_operand(0, lane * source + within) : std::nullopt;
  }
  if (const std::optional<std::int64_t> bytes = bytes_shifted(*move))
    return in_operand(0, piece.offset + *bytes);
  if (const auto* member = dyn_cast<llvm::ExtractValueInst>(move)) {
    const auto* record = dyn_cast<llvm::StructType>(member->getAggregateOperand()->getType());
    if (record == nullptr || !record->containsHomogeneousTypes() || member->getNumIndices() != 1)
      return std::nullopt;
    return in_operand(0, member->getIndices()[0] * total_bytes(*move) + piece.offset);
  }
  if (isa<llvm::ExtractElementInst>(move))
    return in_operand(0, lane_in(move->getOperand(1)) * each + within);
  if (isa<llvm::InsertElementInst>(move)) {
    const std::int64_t chosen = lane_in(move->getOperand(2));
    if (chosen < 0) return std::nullopt;
    return chosen == lane ? in_operand(1, within) : in_operand(0, piece.offset);
  }
  const std::int64_t lanes = total_bytes(*move->getOperand(0)) / each;
  const int chosen =
      llvm::cast<llvm::ShuffleVectorInst>(move)->getMaskValue(static_cast<unsigned>(lane));
  return chosen < 0 ? std::nullopt
                    : in_operand(chosen < lanes ? 0 : 1, chosen % lanes * each + within);
}

}  // namespace

std::int64_t lane_bytes(const llvm::Value& value) {
  const llvm::Type& lane = *value.getType()->getScalarType();
  if (value.getType()->isScalableTy()) return 0;
  if (lane.isPointerTy()) return lane.getPointerAddressSpace() <= 1 ? 8 : 0;
  return lane.getScalarSizeInBits() % 8 == 0 ? lane.getScalarSizeInBits() / 8 : 0;
}

bool is_move(const llvm::Value& value) {
  return isa<llvm::BitCastInst, llvm::FreezeInst, llvm::IntToPtrInst, llvm::PtrToIntInst,
             llvm::TruncInst, llvm::ZExtInst, llvm::SelectInst, llvm::ExtractValueInst,
             llvm::ExtractElementInst, llvm::InsertElementInst, llvm::ShuffleVectorInst>(value) ||
         (isa<llvm::Instruction>(value) && bytes_shifted(value)) || !shuffle_mode(value).empty();
}

bool Crossings::may_have_crossed(const llvm::Value& value, int depth) {
  if (loads_shared(value, touches_) || !shuffle_mode(value).empty()) return true;
  if (!is_move(value) || depth >= limits::depth) return false;
  if (const auto [known, is_new] = known_.try_emplace(&value, false); !is_new) return known->second;
  const bool result = llvm::any_of(
      llvm::drop_begin(llvm::cast<llvm::User>(value).operands(), isa<llvm::SelectInst>(value)),
      [&](const llvm::Value* operand) { return may_have_crossed(*operand, depth + 1); });
  return known_[&value] = result;
}

/// The step back through a shuffle of a whole warp, by the rule in PTX's manual.
std::optional<Piece> Moves::before_shuffle(const Piece& piece) {
  auto& call = *llvm::cast<llvm::CallBase>(piece.value);
  const ThreadTables::Table& members = tables_.of(*call.getArgOperand(0), call);
  const ThreadTables::Table& choices = tables_.of(*call.getArgOperand(2), call);
  const ThreadTables::Table& bounds = tables_.of(*call.getArgOperand(3), call);
  if (members.empty() || choices.empty() || bounds.empty() || members[piece.thread] != -1 ||
      members.size() % warp_size != 0)
    return std::nullopt;
  const std::int64_t lane = piece.thread % warp_size;
  const std::int64_t choice = choices[piece.thread] & (warp_size - 1);
  const std::int64_t segment = bounds[piece.thread] >> 8 & (warp_size - 1);
  const std::int64_t bound = (lane & segment) | (bounds[piece.thread] & (warp_size - 1) & ~segment);
  const llvm::StringRef mode = shuffle_mode(call);
  const std::int64_t source = mode == "up"     ? lane - choice
                              : mode == "down" ? lane + choice
                              : mode == "bfly" ? lane ^ choice
                                               : (lane & segment) | (choice & ~segment);
  const bool is_inside = mode == "up" ? source >= bound : source <= bound;
  return Piece{call.getArgOperand(1), piece.offset, piece.thread + (is_inside ? source - lane : 0)};
}

/// Where `size` bytes were one instruction earlier, if that is known.
std::optional<Piece> Moves::before(const Piece& piece, std::int64_t size, Stores& stores) {
  if (loads_shared(*piece.value, touches_)) {
    const std::optional<SharedMemory::Source> source = shared_.source_of(piece, size);
    if (!source || source->piece.offset + size > total_bytes(*source->piece.value))
      return std::nullopt;
    stores.insert(source->store);
    return source->piece;
  }
  if (!is_move(*piece.value)) return std::nullopt;
  if (!shuffle_mode(*piece.value).empty()) return before_shuffle(piece);
  auto* select = dyn_cast<llvm::SelectInst>(piece.value);
  if (select == nullptr) return before_packing(piece, size);
  const std::int64_t each = lane_bytes(*select);
  if (each == 0 || piece.offset % each + size > each) return std::nullopt;
  const ThreadTables::Table& holds =
      tables_.of(*select->getCondition(), *select, static_cast<unsigned>(piece.offset / each));
  if (holds.empty()) return std::nullopt;
  return Piece{select->getOperand(holds[piece.thread] != 0 ? 1 : 2), piece.offset, piece.thread};
}

/// The latest earlier place at which the two halves of 8 bytes lie side by side.
std::optional<Piece> Moves::before_halves(const Piece& piece, Stores& stores) {
  constexpr std::int64_t half = 4;
  const auto trail_of = [&](std::int64_t offset) {
    llvm::SmallVector<Piece, 16> trail;
    for (std::optional<Piece> at = before({piece.value, offset, piece.thread}, half, stores);
         at && std::ssize(trail) < limits::depth; at = before(*at, half, stores))
      trail.push_back(*at);
    return trail;
  };
  const auto high = trail_of(piece.offset + half);
  for (const Piece& low : trail_of(piece.offset)) {
    if (llvm::is_contained(high, Piece{low.value, low.offset + half, low.thread})) return low;
  }
  return std::nullopt;
}

Piece Moves::origin_of(Piece lane, Stores& stores) {
  const std::int64_t size = lane_bytes(*lane.value);
  Piece at = lane;
  Stores passed;
  for (int steps = 0; steps < limits::depth; ++steps) {
    std::optional<Piece> earlier = before(at, size, passed);
    if (!earlier && size == 8) earlier = before_halves(at, passed);
    if (!earlier) break;
    at = *earlier;
    if (bits_of(*at.value->getType()) == 0 || lane_bytes(*at.value) != size ||
        at.offset % size != 0)
      continue;
    lane = at;
    stores.insert(passed.begin(), passed.end());
  }
  return lane;
}

}  // namespace strideguard::ir
