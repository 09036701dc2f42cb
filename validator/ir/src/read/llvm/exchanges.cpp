#include "read/llvm/exchanges.hpp"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "read/llvm/moves.hpp"
#include "read/llvm/routes.hpp"

// Finds the values that need an Exchange by a backward slice from the addresses and conditions, so
// a kernel's data are never traced. It then rewrites the IR, and cuts off the moves that are left
// with no use.

namespace strideguard::ir {
namespace {

using llvm::dyn_cast;
using llvm::isa;

constexpr llvm::StringLiteral exchange_name = "strideguard.exchange";

using Values = llvm::SetVector<llvm::Value*>;

/// The values on which the place or the condition of an access depends directly.
Values slice_roots(llvm::Function& kernel, const Touches& touches) {
  Values roots;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (instruction.isTerminator() && instruction.getNumSuccessors() > 1)
      roots.insert(instruction.getOperand(0));
    if (const auto edit = touches.edits.find(&instruction); edit != touches.edits.end())
      roots.insert(edit->second.value);
    for (const Touch& touch : touches.of(instruction)) {
      if (touch.is_shared) continue;
      const std::array used{touch.address, touch.predicate, touch.length, touch.source_size};
      roots.insert(used.begin(), used.end());
    }
  }
  for (const TileCopy& copy : touches.tile_copies) {
    roots.insert(copy.predicate);
    roots.insert(copy.corner.begin(), copy.corner.end());
  }
  return roots;
}

class Rewriter {
 public:
  Rewriter(llvm::Function& kernel, Touches& touches, const Summary& summary)
      : kernel_(kernel), touches_(touches), summary_(summary), crossings_(touches) {}

  void rewrite() {
    Values slice = slice_roots(kernel_, touches_);
    for (std::size_t next = 0; next < slice.size(); ++next) {
      auto* instruction = llvm::dyn_cast_or_null<llvm::Instruction>(slice[next]);
      if (instruction == nullptr || bits_of(*instruction->getType()) == 0) continue;
      std::vector<Route> routes = routes_of(*instruction);
      if (routes.empty() && touches_.of(*instruction).empty())
        slice.insert(instruction->value_op_begin(), instruction->value_op_end());
      for (const Route& route : routes) {
        for (const Piece& sent : route.values) slice.insert(sent.value);
      }
      if (!routes.empty()) arrivals_.emplace_back(instruction, std::move(routes));
    }
    if (arrivals_.empty()) return;
    const std::vector<SharedLoad> loads =
        stores_.empty() ? std::vector<SharedLoad>{} : shared_loads();
    analyses_.reset();  // They describe the IR as it was.

    // A route may name a value that is itself replaced, so all are built before any is put in.
    std::vector<llvm::Value*> replacements;
    replacements.reserve(arrivals_.size());
    for (const auto& [arrival, routes] : arrivals_) replacements.push_back(build(*arrival, routes));
    for (const auto& [each, replacement] : llvm::zip(arrivals_, replacements))
      each.first->replaceAllUsesWith(replacement);
    for (const auto& [arrival, routes] : arrivals_) cut_if_unused(arrival);
    empty_stores(loads);
  }

 private:
  /// What it takes to follow a value. Most kernels never need it.
  struct Analyses {
    Analyses(llvm::Function& kernel, const Touches& touches, Summary its_summary)
        : summary(std::move(its_summary)),
          memory(kernel, touches, summary.parameters.size()),
          translator(kernel, memory, summary),
          tables(translator, summary),
          moves(touches, tables) {}

    Summary summary;
    Memory memory;
    Translator translator;
    ThreadTables tables;
    Moves moves;
  };

  /// A load from shared memory, and the stores from which it takes its bytes.
  struct SharedLoad {
    const llvm::Instruction* instruction = nullptr;
    Moves::Stores stores{};
    /// The bytes of its lanes, if it loads integers of which some come from no known store.
    std::int64_t unexplained_lane = 0;
  };

  /// A route for each lane of a value, if all come from values that were sent. Else there are none.
  std::vector<Route> routes_of(llvm::Instruction& arrival) {
    const std::int64_t size = lane_bytes(arrival);
    if (size == 0 || !crossings_.may_have_crossed(arrival)) return {};
    if (!analyses_) analyses_.emplace(kernel_, touches_, summary_);
    const auto* vector = dyn_cast<llvm::FixedVectorType>(arrival.getType());
    std::vector<Route> routes;
    Moves::Stores stores;
    for (unsigned lane = 0; lane < (vector != nullptr ? vector->getNumElements() : 1); ++lane) {
      std::vector<Piece> origins;
      for (std::int64_t thread = 0; thread < *summary_.threads; ++thread) {
        origins.push_back(analyses_->moves.origin_of({&arrival, lane * size, thread}, stores));
        if (crossings_.may_have_crossed(*origins.back().value)) return {};
      }
      std::optional<Route> route = fit_route(origins);
      if (!route) return {};
      routes.push_back(std::move(*route));
    }
    stores_.insert(stores.begin(), stores.end());
    return routes;
  }

  std::vector<SharedLoad> shared_loads() {
    constexpr std::int64_t word = 4;
    std::vector<SharedLoad> loads;
    for (llvm::Instruction& instruction : llvm::instructions(kernel_)) {
      if (!loads_shared(instruction, touches_)) continue;
      SharedLoad& load = loads.emplace_back(SharedLoad{&instruction});
      llvm::Type* type = instruction.getType();
      const std::int64_t size = static_cast<std::int64_t>(
          kernel_.getDataLayout().getTypeStoreSize(type).getKnownMinValue());
      const int lane_bits = bits_of(type->isStructTy() ? *type->getStructElementType(0) : *type);
      for (std::int64_t offset = 0; offset < size; offset += word) {
        for (std::int64_t thread = 0; thread < *summary_.threads; ++thread) {
          const auto source =
              analyses_->moves.shared().source_of({&instruction, offset, thread}, 1);
          if (source) load.stores.insert(source->store);
          if (!source) load.unexplained_lane = lane_bits / 8;
        }
      }
    }
    return loads;
  }

  llvm::Value* build(llvm::Instruction& arrival, const std::vector<Route>& routes) {
    llvm::IRBuilder<> builder(&arrival);
    llvm::Type* type = arrival.getType();
    llvm::Value* result = llvm::PoisonValue::get(type);
    for (const auto& [lane, route] : llvm::enumerate(routes)) {
      std::vector<llvm::Value*> arguments{build_sender(route, builder),
                                          builder.getInt64(route.choosing_bits)};
      for (const Piece& sent : route.values) {
        llvm::Value* value = sent.value;
        if (value->getType()->isVectorTy())
          value = builder.CreateExtractElement(value, sent.offset / lane_bytes(*value));
        arguments.push_back(value->getType()->isPointerTy() && type->isPtrOrPtrVectorTy()
                                ? builder.CreateAddrSpaceCast(value, type->getScalarType())
                                : builder.CreateBitOrPointerCast(value, type->getScalarType()));
      }
      auto* signature = llvm::FunctionType::get(type->getScalarType(), /*isVarArg=*/true);
      llvm::Value* exchange = builder.CreateCall(
          kernel_.getParent()->getOrInsertFunction(exchange_name, signature), arguments);
      result = type->isVectorTy() ? builder.CreateInsertElement(result, exchange, lane) : exchange;
    }
    return result;
  }

  /// Takes away the operands of a move whose result has no use, and so on backwards.
  static void cut_if_unused(llvm::Value* value) {
    llvm::SmallVector<llvm::Value*> waiting{value};
    while (!waiting.empty()) {
      llvm::Value* each = waiting.pop_back_val();
      // A Touch may hold a value that the IR does not use.
      if (!each->use_empty() || each->hasValueHandle() || !is_move(*each)) continue;
      for (llvm::Use& operand : llvm::cast<llvm::Instruction>(each)->operands())
        cut(operand, waiting);
    }
  }

  static void cut(llvm::Use& operand, llvm::SmallVector<llvm::Value*>& loose) {
    if (isa<llvm::Constant>(operand)) return;
    loose.push_back(operand);
    operand.set(llvm::PoisonValue::get(operand->getType()));
  }

  /// Empties each store that an Exchange has passed through, unless a load that is still in use may
  /// take from it. A load of unknown source is taken to read every store of lanes as wide as its
  /// own.
  void empty_stores(const std::vector<SharedLoad>& loads) {
    llvm::SmallSetVector<std::int64_t, 4> unexplained_lanes;
    for (const SharedLoad& load : loads) {
      if (load.instruction->use_empty()) continue;
      stores_.set_subtract(load.stores);
      unexplained_lanes.insert(load.unexplained_lane);
    }
    for (llvm::Instruction* store : stores_) {
      const auto is_data = [](const llvm::Use& each) {
        return !is_shared_pointer(*each) && lane_bytes(*each) > 0 && !isa<llvm::Constant>(each);
      };
      auto data = llvm::make_filter_range(store->operands(), is_data);
      if (llvm::any_of(data, [&](const llvm::Use& each) {
            return unexplained_lanes.contains(lane_bytes(*each));
          }))
        continue;
      if (const auto own = touches_.by_instruction.find(store);
          own != touches_.by_instruction.end())
        own->second[0].stored.clear();
      llvm::SmallVector<llvm::Value*> loose;
      for (llvm::Use& operand : data) cut(operand, loose);
      for (llvm::Value* each : loose) cut_if_unused(each);
    }
  }

  llvm::Function& kernel_;
  Touches& touches_;
  const Summary& summary_;
  Crossings crossings_;
  std::optional<Analyses> analyses_;
  std::vector<std::pair<llvm::Instruction*, std::vector<Route>>> arrivals_;
  Moves::Stores stores_;
};

}  // namespace

std::optional<Exchange> as_exchange(const llvm::Value& value) {
  constexpr std::uint64_t max_threads = 1024;
  const auto* call = dyn_cast<llvm::CallInst>(&value);
  if (call == nullptr || call->getCalledOperand()->getName() != exchange_name ||
      call->arg_size() < 3 || !call->getArgOperand(0)->getType()->isIntegerTy(32))
    return std::nullopt;
  const auto* bits = dyn_cast<llvm::ConstantInt>(call->getArgOperand(1));
  if (bits == nullptr || bits->uge(max_threads)) return std::nullopt;
  const Exchange exchange{
      call->getArgOperand(0), bits->getZExtValue(), {call->arg_begin() + 2, call->arg_end()}};
  const bool is_complete = exchange.values.size() == std::size_t{1}
                                                         << std::popcount(exchange.choosing_bits);
  return is_complete ? std::optional(exchange) : std::nullopt;
}

void add_exchanges(llvm::Function& kernel, Touches& touches, const Summary& summary) {
  if (is_triton(kernel) && has_thread_tables(summary)) Rewriter(kernel, touches, summary).rewrite();
}

}  // namespace strideguard::ir
