#include "read/llvm/shared_memory.hpp"

// The loads and stores of shared memory. Besides plain ones there are ldmatrix and stmatrix, in
// which each lane gives the address of one row of 16 bytes, and four lanes share that row's data.

namespace strideguard::ir {
namespace {

llvm::StringRef callee_name(const llvm::Value& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  return call != nullptr ? call->getCalledOperand()->getName() : "";
}

/// Whether it is an ldmatrix or an stmatrix, as `prefix` says, that keeps words of 4 bytes whole.
bool moves_matrices(const llvm::Value& instruction, llvm::StringRef prefix) {
  llvm::StringRef name = callee_name(instruction);
  return name.consume_front("llvm.nvvm.") && name.consume_front(prefix) &&
         name.starts_with("matrix.sync.aligned.m8n8.") && !name.contains("trans") &&
         llvm::isa<llvm::IntrinsicInst>(instruction);
}

bool may_write_shared(const llvm::Instruction& instruction, const Touches& touches) {
  const std::span<const Touch> own = touches.of(instruction);
  if (llvm::any_of(own, [](const Touch& each) { return each.kind != Access::Kind::load; }))
    return llvm::any_of(own,
                        [](const Touch& each) {
                          const llvm::Type* type = each.address->getType();
                          return !type->isPointerTy() || type->getPointerAddressSpace() != 1;
                        }) ||
           own.size() > 1;
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (call == nullptr || loads_shared(instruction, touches)) return false;
  if (!call->isInlineAsm() && !llvm::isa<llvm::IntrinsicInst>(call))
    return !callee_name(instruction).starts_with("__nv");  // libdevice
  return llvm::any_of(call->args(), [](const llvm::Value* argument) {
    return argument->getType()->isPointerTy() && argument->getType()->getPointerAddressSpace() != 1;
  });
}

}  // namespace

bool loads_shared(const llvm::Value& instruction, const Touches& touches) {
  const std::span<const Touch> own = touches.of(instruction);
  if (own.size() != 1) return moves_matrices(instruction, "ld");
  return own[0].is_shared && own[0].kind == Access::Kind::load && own[0].gives_result;
}

SharedMemory::Transfer SharedMemory::plain_transfer(const llvm::Instruction& instruction,
                                                    const Touch& touch) {
  const bool is_load = touch.kind == Access::Kind::load;
  if (!is_shared_pointer(*touch.address) || (!is_load && touch.stored.empty())) return {};
  ThreadTables::Table addresses = tables_.of(*touch.address, instruction);
  for (std::int64_t& address : addresses) address += touch.displacement;
  if (touch.predicate != nullptr) {
    const ThreadTables::Table& is_made = tables_.of(*touch.predicate, instruction);
    addresses.resize(std::min(addresses.size(), is_made.size()));
    for (std::size_t thread = 0; thread < addresses.size(); ++thread)
      addresses[thread] = is_made[thread] != 0 ? addresses[thread] : -1;
  }
  if (addresses.empty()) return {};
  const std::int64_t parts = is_load ? 1 : std::ssize(touch.stored);
  Transfer transfer{touch.width / parts, {touch.stored.begin(), touch.stored.end()}};
  for (std::int64_t part = 0; part < parts; ++part) {
    transfer.addresses.push_back(addresses);
    for (std::int64_t& address : addresses) address += address < 0 ? 0 : transfer.part_size;
  }
  return transfer;
}

SharedMemory::Transfer SharedMemory::matrix_transfer(llvm::CallBase& call) {
  constexpr std::int64_t word = 4;
  constexpr std::int64_t rows = 8;
  const ThreadTables::Table& row_addresses = tables_.of(*call.getArgOperand(0), call);
  if (row_addresses.empty() || row_addresses.size() % warp_size != 0) return {};
  Transfer transfer{word, {call.arg_begin() + 1, call.arg_end()}};
  const std::int64_t matrices = !transfer.parts.empty() ? std::ssize(transfer.parts)
                                : call.getType()->isStructTy()
                                    ? call.getType()->getStructNumElements()
                                    : 1;
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    ThreadTables::Table& addresses = transfer.addresses.emplace_back();
    for (std::int64_t thread = 0; thread < std::ssize(row_addresses); ++thread) {
      const std::int64_t lane = thread % warp_size;
      addresses.push_back(row_addresses[thread - lane + rows * matrix + lane / 4] +
                          word * (lane % 4));
    }
  }
  return transfer;
}

/// The transfer of an instruction. It has no addresses if they are not known.
const SharedMemory::Transfer& SharedMemory::transfer_of(llvm::Instruction& instruction) {
  const auto [entry, is_new] = transfers_.try_emplace(&instruction);
  Transfer& transfer = entry->second;
  if (!is_new) return transfer;
  if (moves_matrices(instruction, "ld") || moves_matrices(instruction, "st")) {
    transfer = matrix_transfer(llvm::cast<llvm::CallBase>(instruction));
  } else if (const std::span<const Touch> own = touches_.of(instruction); own.size() == 1) {
    transfer = plain_transfer(instruction, own[0]);
  }
  for (std::size_t part = 0; part < transfer.parts.size(); ++part) {
    for (const auto& [thread, address] : llvm::enumerate(transfer.addresses[part])) {
      if (address >= 0) transfer.by_address.emplace(address, std::pair(part, thread));
    }
  }
  return transfer;
}

/// The stores that come before a load, latest first, as far back as all writes are known.
const std::vector<std::pair<llvm::Instruction*, SharedMemory::Order>>& SharedMemory::stores_before(
    llvm::Instruction& load) {
  constexpr int max_instructions = 4000;
  const auto [entry, is_new] = stores_before_.try_emplace(&load);
  Order order = Order::thread;
  llvm::Instruction* at = &load;
  for (int steps = 0; is_new && steps < max_instructions; ++steps) {
    llvm::BasicBlock* before =
        at->getPrevNode() ? nullptr : at->getParent()->getSinglePredecessor();
    at = before != nullptr ? before->getTerminator() : at->getPrevNode();
    if (at == nullptr) break;
    const llvm::StringRef name = callee_name(*at);
    if (name == "llvm.nvvm.barrier.cta.sync.aligned.all") order = Order::block;
    if (name == "llvm.nvvm.bar.warp.sync") order = std::max(order, Order::warp);
    if (!may_write_shared(*at, touches_)) continue;
    if (transfer_of(*at).parts.empty()) break;
    entry->second.emplace_back(at, order);
  }
  return entry->second;
}

std::optional<SharedMemory::Source> SharedMemory::source_of(const Piece& loaded,
                                                            std::int64_t size) {
  auto& load = *llvm::cast<llvm::Instruction>(loaded.value);
  const Transfer& read = transfer_of(load);
  if (read.part_size == 0 || loaded.offset % read.part_size + size > read.part_size ||
      loaded.offset / read.part_size >= std::ssize(read.addresses))
    return std::nullopt;
  const std::int64_t start = read.addresses[loaded.offset / read.part_size][loaded.thread];
  if (start < 0) return std::nullopt;
  const std::int64_t address = start + loaded.offset % read.part_size;

  for (const auto& [store, order] : stores_before(load)) {
    const Transfer& written = transfer_of(*store);
    const auto first = written.by_address.upper_bound(address - written.part_size);
    const auto end = written.by_address.lower_bound(address + size);
    if (first == end) continue;
    // Threads that store to one address store the same value, or else they would race.
    const std::int64_t group = order == Order::warp ? warp_size : 1;
    for (const auto& [at, writer] : llvm::make_range(first, end)) {
      const auto [part, thread] = writer;
      const bool is_ordered = order == Order::block || thread / group == loaded.thread / group;
      if (is_ordered && at <= address && address + size <= at + written.part_size)
        return Source{{written.parts[part], address - at, thread}, store};
    }
    break;
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
