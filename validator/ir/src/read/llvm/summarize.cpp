#include <llvm/Analysis/ValueTracking.h>
#include <llvm/AsmParser/LLParser.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "limits.hpp"
#include "read/llvm/accesses.hpp"
#include "read/llvm/canonical.hpp"
#include "read/llvm/divisions.hpp"
#include "read/llvm/fields.hpp"
#include "read/llvm/names.hpp"
#include "read/llvm/pointers.hpp"
#include "read/llvm/ptx_kernel.hpp"
#include "read/llvm/text.hpp"
#include "read/llvm/translator.hpp"
#include "summary/parameters.hpp"

// The way from IR or PTX to a summary. It parses or lifts the kernel, gives each field of a struct
// a parameter, and then runs the analyses of accesses.hpp and summary/parameters.hpp. It has no
// analysis of its own.
//
// For example, Triton's IR for `add(x, y, out, n, BLOCK)` has 6 parameters: BLOCK is folded in, and
// 2 scratch pointers are appended. The summary keeps the first 4, and takes the block's 128 threads
// from the attribute "nvvm.reqntid".

namespace strideguard::ir {
namespace {

using detail::concat;
using detail::printable;

void parse(const std::string& text, llvm::Module& module) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
  sources.setDiagHandler([](const llvm::SMDiagnostic&, void*) {});  // Warnings would go to stderr.
  llvm::SMDiagnostic error;
  // Upgrading debug information would abort the process on a broken module.
  if (llvm::LLParser(text, sources, error, &module, nullptr, module.getContext())
          .Run(/*UpgradeDebugInfo=*/false)) {
    throw UnreadableIr(concat("line ", error.getLineNo(), ": ", printable(error.getMessage())));
  }
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  if (llvm::verifyModule(module, &stream))
    throw UnreadableIr(printable(complaint.substr(0, complaint.find('\n'))));
}

llvm::Function& find_kernel(llvm::Module& module, std::string_view name) {
  std::vector<std::string> symbols;
  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      continue;
    symbols.push_back(function.getName().str());
    kernels.push_back(&function);
  }
  return *kernels[choose_kernel(symbols, name)];
}

Formal formal_of(const llvm::Argument& parameter) {
  const llvm::Type& type = *parameter.getType();
  Formal formal{.name = parameter.getName().str(), .bits = bits_of(type)};
  if (type.isPointerTy() && !parameter.hasByValAttr()) formal.kind = Formal::Kind::pointer;
  if (type.isIntegerTy() && formal.bits > 0) formal.kind = Formal::Kind::integer;
  if (type.isFloatingPointTy())
    formal = {formal.name, Formal::Kind::real, static_cast<int>(type.getScalarSizeInBits())};
  if (parameter.hasByValAttr()) {
    const std::uint64_t bytes =
        parameter.getPassPointeeByValueCopySize(parameter.getParent()->getDataLayout());
    formal.bits = static_cast<int>(8 * std::min<std::uint64_t>(bytes, limits::parameter_bytes));
  }
  return formal;
}

std::size_t scratch_pointers(const llvm::Function& kernel) {
  constexpr std::size_t of_triton = 2;  // One for descriptors, and one for the profiler.
  const std::size_t count = kernel.arg_size();
  const auto is_pointer = [](const llvm::Argument& each) { return each.getType()->isPointerTy(); };
  return is_triton(kernel) && count >= of_triton &&
                 std::all_of(kernel.arg_end() - of_triton, kernel.arg_end(), is_pointer)
             ? of_triton
             : 0;
}

bool loads_a_variable(const llvm::Instruction& instruction) {
  constexpr unsigned shared_memory = 3;
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
  llvm::SmallVector<const llvm::Value*> objects;
  if (load != nullptr) llvm::getUnderlyingObjects(load->getPointerOperand(), objects, nullptr, 0);
  return llvm::any_of(objects, [](const llvm::Value* each) {
    const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(each);
    return variable != nullptr && variable->getAddressSpace() != shared_memory &&
           !(variable->isConstant() && variable->hasDefinitiveInitializer());
  });
}

/// The kernel's last parameters are these fields.
Summary summary_of(llvm::Function& function, std::span<const Field> fields,
                   std::int64_t blocks_per_program) {
  Summary summary;
  summary.kernel = source_name(function.getName());
  const std::optional<Triple> cluster = cluster_shape(function, blocks_per_program);
  // CUDA's grids count blocks, whatever their clusters are.
  summary.blocks_per_program = cluster && is_triton(function) ? (*cluster)[0] : blocks_per_program;
  for (const llvm::Argument& parameter : function.args())
    summary.parameters.push_back(formal_of(parameter));
  for (std::size_t i = 0; i < fields.size(); ++i)
    summary.parameters[function.arg_size() - fields.size() + i].field = fields[i];
  summary.parameters.resize(summary.parameters.size() - scratch_pointers(function));
  llvm::StringRef block = function.getFnAttribute("nvvm.reqntid").getValueAsString();
  block.consume_back(",1,1");
  if (std::int64_t threads = 0; !block.getAsInteger(10, threads)) summary.threads = threads;
  summary.reads_variables = llvm::any_of(llvm::instructions(function), loads_a_variable);
  read_accesses(function, summary);
  describe_parameters(summary);
  return summary;
}

/// For each parameter of a lifted kernel, whether it is known to be a pointer.
std::vector<bool> known_pointers(const PtxKernel& kernel, std::span<const Field> fields,
                                 std::span<const Field> pointers) {
  const std::vector<PtxParameter> parameters = parameters_of(kernel);
  std::vector<bool> is_pointer = pointers_in_signature(kernel.symbol);
  if (is_pointer.size() != parameters.size()) is_pointer.assign(parameters.size(), false);
  for (std::size_t i = 0; i < parameters.size(); ++i)
    is_pointer[i] =
        is_pointer[i] || parameters[i].is_pointer || llvm::is_contained(pointers, Field{i, 0});
  for (const Field& field : fields) is_pointer.push_back(llvm::is_contained(pointers, field));
  return is_pointer;
}

}  // namespace

bool can_read_ir() { return true; }

Summary summarize(std::string_view ir, std::string_view kernel, std::int64_t blocks_per_program) {
  if (blocks_per_program < 1 || blocks_per_program > max_blocks[1])
    throw InvalidArgument(concat("a program cannot have ", blocks_per_program, " blocks"));
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  parse(parsable_text(ir), module);
  llvm::Function& function = find_kernel(module, kernel);
  std::vector<Field> fields;
  llvm::Function& split = is_triton(function) ? function : split_structs(function, fields);
  return summary_of(split, fields, blocks_per_program);
}

Summary summarize_ptx(std::string_view ptx, std::string_view kernel,
                      std::span<const Field> pointers) {
  const PtxModule source = index_ptx(ptx);
  std::vector<std::string> symbols;
  symbols.reserve(source.kernels.size());
  for (const PtxKernel& each : source.kernels) symbols.emplace_back(each.symbol);
  const PtxKernel& chosen = source.kernels[choose_kernel(symbols, kernel)];
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  std::vector<Field> fields;
  llvm::Function& split = split_structs(lift_kernel(source, chosen, module), fields);
  restore_divisions(split);
  llvm::Function& typed = recover_pointers(split, known_pointers(chosen, fields, pointers));
  canonicalize(typed);
  Summary summary = summary_of(typed, fields, 1);
  // The lifter does not tell constant memory from shared memory.
  summary.reads_variables |= chosen.body.find(".const") != std::string_view::npos;
  return summary;
}

}  // namespace strideguard::ir
