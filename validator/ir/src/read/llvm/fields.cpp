#include "read/llvm/fields.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>

#include "limits.hpp"

namespace strideguard::ir {
namespace {

/// The width of a number or a pointer that has 1 to 8 whole bytes, or else 0.
int bits_of_lane(const llvm::Type& type) {
  const std::uint64_t bits =
      type.isPointerTy() ? 64 : type.getPrimitiveSizeInBits().getKnownMinValue();
  return bits % 8 == 0 && bits <= 64 ? static_cast<int>(bits) : 0;
}

/// The struct that a load reads, and where, if the place is a constant one inside it.
std::optional<Field> field_read_by(const llvm::LoadInst& load) {
  namespace pattern = llvm::PatternMatch;
  const llvm::DataLayout& layout = load.getDataLayout();
  const llvm::Type* lane = load.getType()->getScalarType();
  if (bits_of_lane(*lane) == 0 || load.getType()->isScalableTy()) return std::nullopt;
  const llvm::Value* address = load.getPointerOperand();
  std::uint64_t offset = 0;
  for (int depth = 0; depth < limits::depth && !llvm::isa<llvm::Argument>(address); ++depth) {
    const llvm::Value* base = nullptr;
    std::uint64_t more = 0;
    if (const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(address)) {
      llvm::APInt bytes(layout.getIndexTypeSizeInBits(step->getType()), 0);
      if (!step->accumulateConstantOffset(layout, bytes)) return std::nullopt;
      base = step->getPointerOperand();
      more = bytes.getLimitedValue();
    } else if (llvm::isa<llvm::IntToPtrInst, llvm::PtrToIntInst, llvm::AddrSpaceCastInst>(
                   address)) {
      base = llvm::cast<llvm::Instruction>(address)->getOperand(0);
    } else if (!match(address,
                      pattern::m_Add(pattern::m_Value(base), pattern::m_ConstantInt(more)))) {
      return std::nullopt;
    }
    address = base;
    offset += more;
  }
  const auto* parameter = llvm::dyn_cast<llvm::Argument>(address);
  if (parameter == nullptr || !parameter->hasByValAttr() || !parameter->onlyReadsMemory())
    return std::nullopt;
  const std::uint64_t size = parameter->getPassPointeeByValueCopySize(layout);
  if (offset > size || layout.getTypeStoreSize(load.getType()) > size - offset) return std::nullopt;
  return Field{parameter->getArgNo(), static_cast<std::int64_t>(offset)};
}

}  // namespace

llvm::Function& with_parameters(llvm::Function& kernel, llvm::ArrayRef<llvm::Type*> types) {
  llvm::Function& wider =
      *llvm::Function::Create(llvm::FunctionType::get(kernel.getReturnType(), types, false),
                              kernel.getLinkage(), "", kernel.getParent());
  wider.copyAttributesFrom(&kernel);
  wider.copyMetadata(&kernel, 0);
  wider.takeName(&kernel);
  wider.splice(wider.begin(), &kernel);
  llvm::IRBuilder<> builder(&wider.getEntryBlock(), wider.getEntryBlock().begin());
  for (llvm::Argument& old : kernel.args()) {
    llvm::Argument* parameter = wider.getArg(old.getArgNo());
    parameter->takeName(&old);
    old.replaceAllUsesWith(builder.CreateBitOrPointerCast(parameter, old.getType()));
  }
  kernel.replaceAllUsesWith(&wider);
  kernel.eraseFromParent();
  return wider;
}

llvm::Function& split_structs(llvm::Function& kernel, std::vector<Field>& fields) {
  // A lane of a load, by its place and its type.
  using Lane = std::tuple<Field, int, llvm::Type::TypeID>;
  const auto lanes_of_load = [](const llvm::LoadInst& load, Field first) {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(load.getType());
    const llvm::Type& type = *load.getType()->getScalarType();
    std::vector<Lane> lanes;
    for (unsigned i = 0; i < (vector != nullptr ? vector->getNumElements() : 1); ++i) {
      lanes.emplace_back(first, bits_of_lane(type), type.getTypeID());
      first.offset += bits_of_lane(type) / 8;
    }
    return lanes;
  };
  std::vector<std::pair<llvm::LoadInst*, Field>> loads;
  std::map<Lane, std::pair<llvm::Type*, unsigned>> parameters;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    const std::optional<Field> field = load != nullptr ? field_read_by(*load) : std::nullopt;
    if (!field || parameters.size() > limits::parameters) continue;
    loads.emplace_back(load, *field);
    for (const Lane& lane : lanes_of_load(*load, *field))
      parameters[lane].first = load->getType()->getScalarType();
  }
  if (loads.empty()) return kernel;

  std::vector<llvm::Type*> types = kernel.getFunctionType()->params();
  for (auto& [lane, parameter] : parameters) {
    parameter.second = static_cast<unsigned>(types.size());
    types.push_back(parameter.first);
    fields.push_back(std::get<Field>(lane));
  }
  llvm::Function& wider = with_parameters(kernel, types);
  for (const auto& [load, field] : loads) {
    llvm::IRBuilder<> builder(load);
    llvm::Value* value = llvm::PoisonValue::get(load->getType());
    std::uint64_t index = 0;
    for (const Lane& lane : lanes_of_load(*load, field)) {
      llvm::Value* parameter = wider.getArg(parameters[lane].second);
      if (parameter->getType()->isPointerTy())
        parameter = builder.CreateAddrSpaceCast(parameter, load->getType()->getScalarType());
      value = load->getType()->isVectorTy() ? builder.CreateInsertElement(value, parameter, index++)
                                            : parameter;
    }
    // Taking the lanes out at once keeps a pointer or a stride apart from its neighbours.
    for (llvm::User* user : llvm::make_early_inc_range(load->users())) {
      auto* lane = llvm::dyn_cast<llvm::ExtractElementInst>(user);
      const auto* place =
          lane != nullptr ? llvm::dyn_cast<llvm::ConstantInt>(lane->getIndexOperand()) : nullptr;
      if (place == nullptr || place->getValue().uge(index)) continue;
      lane->replaceAllUsesWith(
          llvm::findScalarElement(value, static_cast<unsigned>(place->getZExtValue())));
      lane->eraseFromParent();
    }
    load->replaceAllUsesWith(value);
    load->eraseFromParent();
    llvm::RecursivelyDeleteTriviallyDeadInstructions(value);
  }
  return wider;
}

}  // namespace strideguard::ir
