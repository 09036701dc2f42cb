#include <algorithm>

#include <strideguard/ir/binary.hpp>

#include "read/ptx/module.hpp"

// Looks kernels up in the modules of a binary, which are unpacked one at a time.

namespace strideguard::ir {
namespace {

/// A kernel's instructions, without what differs between two compilations of the same source: the
/// source lines, and the number of the function in each label.
std::string essence_of(const PtxKernel& kernel) {
  std::string essence;
  const auto statements = parse_ptx(kernel.body);
  for (const PtxStatement& each : statements.value_or(std::vector<PtxStatement>())) {
    if (each.kind != PtxStatement::Kind::instruction) continue;
    for (const std::string& part : each.opcode) essence += part;
    for (const PtxOperand& operand : each.operands) {
      essence += each.is("bra") ? operand.name.substr(operand.name.rfind('_') + 1) : operand.name;
      essence += std::to_string(operand.number) + ',';
    }
  }
  return essence;
}

}  // namespace

std::vector<std::string> kernels_in(std::string_view ptx) {
  std::vector<std::string> symbols;
  for (const PtxKernel& kernel : index_ptx(ptx).kernels) symbols.emplace_back(kernel.symbol);
  return symbols;
}

std::optional<std::string> find_ptx(const BinaryIndex& index, std::string_view symbol,
                                    int architecture) {
  std::optional<std::string> found;
  std::string essence;
  for (const PtxEntry& entry : index.entries) {
    if (entry.architecture != architecture) continue;
    std::string text = entry.text();
    if (text.find(symbol) == std::string::npos) continue;
    const PtxModule module = index_ptx(text);
    const auto kernel = std::ranges::find(module.kernels, symbol, &PtxKernel::symbol);
    if (kernel == module.kernels.end()) continue;
    // An anonymous namespace has a name of its own in each module.
    if (!found && (!kernel->is_internal || symbol.find("_GLOBAL__N_") != std::string_view::npos))
      return text;
    if (found && essence != essence_of(*kernel))
      throw UnreadableIr("several source files define different kernels of that name");
    essence = essence_of(*kernel);
    found = std::move(text);
  }
  return found;
}

}  // namespace strideguard::ir
