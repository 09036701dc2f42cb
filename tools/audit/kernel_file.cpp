#include "kernel_file.hpp"

#include <map>

#include <strideguard/contract_file.hpp>
#include <strideguard/ir/binary.hpp>

#include "candidates.hpp"
#include "launch.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

/// A kernel that is there for several architectures is read for the latest.
ir::Summary read_from_binary(std::string_view bytes, const std::string& name,
                             std::span<const ir::Field> pointers) {
  const ir::BinaryIndex index = ir::index_binary(bytes);
  const std::string has_no_ptx =
      concat("only machine code, which cannot be judged. ", ir::how_to_keep_ptx);
  if (index.entries.empty())
    throw InvalidArgument(index.has_machine_code ? concat("it has ", has_no_ptx)
                                                 : "it has no code for NVIDIA GPUs");
  std::map<std::string, int> latest;
  for (const ir::PtxEntry& entry : index.entries) {
    for (const std::string& symbol : ir::kernels_in(entry.text()))
      latest[symbol] = std::max(latest[symbol], entry.architecture);
  }
  std::vector<std::string> symbols;
  symbols.reserve(latest.size());
  for (const auto& [symbol, architecture] : latest) symbols.push_back(symbol);
  // The host's side of a kernel has its name, whatever code there is of it.
  const std::string qualified = name.substr(0, name.find('<'));
  const std::string bare = qualified.substr(qualified.rfind(':') + 1);
  const auto has_it = [&](std::string_view text) {
    return text.find(bare) != std::string_view::npos;
  };
  if (index.has_machine_code && std::ranges::none_of(symbols, has_it) && has_it(bytes))
    throw InvalidArgument(concat("of that kernel it has ", has_no_ptx));
  const std::string& symbol = symbols[ir::choose_kernel(symbols, name)];
  return ir::summarize_ptx(ir::find_ptx(index, symbol, latest[symbol]).value_or(""), symbol,
                           pointers);
}

}  // namespace

/// A path and a C++ name may both hold colons, so the longest path that exists is the file.
std::string kernel_path(const std::string& given) {
  return given.substr(0, end_of_existing_path(given).value_or(given.find(':')));
}

ir::Summary read_kernel(const std::string& given, std::span<const ir::Field> pointers) {
  const std::string path = kernel_path(given);
  const std::string name = given.substr(std::min(path.size() + 1, given.size()));
  std::string_view format = "a binary";
  try {
    const Bytes bytes = detail::read_file(
        path, ir::max_ptx_bytes, [](std::string_view start) { return !ir::is_binary(start); });
    if (ir::is_binary(bytes.view)) return read_from_binary(bytes.view, name, pointers);
    const std::string text = detail::as_text(bytes);
    format = ir::is_ptx(text) ? "PTX" : "LLVM IR";
    return ir::is_ptx(text) ? ir::summarize_ptx(text, name, pointers) : ir::summarize(text, name);
  } catch (const ir::UnreadableIr& error) {
    throw FormatError(concat(path, " cannot be read as ", format, ": ", error.what()));
  } catch (const Error& error) {
    throw FormatError(concat(path, ": ", error.what()));
  }
}

}  // namespace strideguard::audit
