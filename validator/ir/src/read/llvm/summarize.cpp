#include <llvm/AsmParser/LLParser.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "read/llvm/accesses.hpp"
#include "read/llvm/text.hpp"
#include "read/llvm/translator.hpp"
#include "summary/parameters.hpp"

// The way from IR as text to a summary. It parses and verifies the module, finds the kernel by its
// symbol or its demangled name, and then runs the analyses of accesses.hpp and
// summary/parameters.hpp. It has no analysis of its own.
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

/// A function's name in the source: "ns::scale<float>" for "void ns::scale<float>(float*, int)".
std::string source_name(const llvm::Function& function) {
  std::string symbol = function.getName().str();
  llvm::ItaniumPartialDemangler demangler;
  if (demangler.partialDemangle(symbol.c_str()) || !demangler.isFunction()) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(demangler.getFunctionName(nullptr, nullptr),
                                                    std::free);
  return name.get();
}

bool is_called(const llvm::Function& function, std::string_view name) {
  const std::string full = source_name(function);
  const std::string bare = full.substr(0, full.find('<'));
  return function.getName() == llvm::StringRef(name) || full == name || bare == name ||
         bare.ends_with(concat("::", name));
}

llvm::Function& find_kernel(llvm::Module& module, std::string_view name) {
  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      kernels.push_back(&function);
  }
  if (kernels.empty()) throw InvalidArgument("it defines no kernel for NVIDIA GPUs");
  std::vector<llvm::Function*> chosen = kernels;
  std::erase_if(
      chosen, [&](const llvm::Function* each) { return !name.empty() && !is_called(*each, name); });
  if (chosen.size() == 1) return *chosen[0];

  std::vector<std::string> names;
  for (const llvm::Function* each : chosen.empty() ? kernels : chosen) {
    const auto is_namesake = [&](const llvm::Function* other) {
      return source_name(*other) == source_name(*each);
    };
    names.push_back(std::ranges::count_if(chosen, is_namesake) > 1 ? each->getName().str()
                                                                   : source_name(*each));
    if (constexpr std::size_t max_listed = 20; names.size() == max_listed) break;
  }
  throw InvalidArgument(concat(chosen.empty() ? concat("it has no kernel ", detail::excerpt(name))
                                              : "it has several kernels",
                               "; name ", printable(detail::list_text(names, " or "))));
}

Formal formal_of(const llvm::Argument& parameter) {
  const llvm::Type& type = *parameter.getType();
  Formal formal{.name = parameter.getName().str(), .bits = bits_of(type)};
  if (type.isPointerTy() && !parameter.hasByValAttr()) formal.kind = Formal::Kind::pointer;
  if (type.isIntegerTy() && formal.bits > 0) formal.kind = Formal::Kind::integer;
  if (type.isFloatingPointTy()) formal.kind = Formal::Kind::real;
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

}  // namespace

bool can_read_ir() { return true; }

Summary summarize(std::string_view ir, std::string_view kernel, std::int64_t blocks_per_program) {
  if (blocks_per_program < 1 || blocks_per_program > max_blocks[1])
    throw InvalidArgument(concat("a program cannot have ", blocks_per_program, " blocks"));
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  parse(parsable_text(ir), module);
  llvm::Function& function = find_kernel(module, kernel);

  Summary summary;
  summary.kernel = source_name(function);
  const std::optional<Triple> cluster = cluster_shape(function, blocks_per_program);
  // CUDA's grids count blocks, whatever their clusters are.
  summary.blocks_per_program = cluster && is_triton(function) ? (*cluster)[0] : blocks_per_program;
  for (const llvm::Argument& parameter : function.args())
    summary.parameters.push_back(formal_of(parameter));
  summary.parameters.resize(summary.parameters.size() - scratch_pointers(function));
  if (std::int64_t threads = 0;
      !function.getFnAttribute("nvvm.reqntid").getValueAsString().getAsInteger(10, threads)) {
    summary.threads = threads;
  }
  read_accesses(function, summary);
  describe_parameters(summary);
  return summary;
}

}  // namespace strideguard::ir
