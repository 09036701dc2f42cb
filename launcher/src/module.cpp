#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include <strideguard/detail/text.hpp>

#include "kernel_name.hpp"
#include "library.hpp"

namespace strideguard {
namespace detail {

const LibraryKernel& find_kernel(const Library& library, std::string_view name) {
  const auto instance = library.image.symbols.find(name);
  const std::string_view symbol = instance != library.image.symbols.end() ? instance->second : name;
  const auto exact = std::ranges::find(library.kernels, symbol, &LibraryKernel::symbol);
  if (exact != library.kernels.end()) return *exact;

  std::vector<std::string> names;
  std::vector<std::string> overloads;
  const LibraryKernel* found = nullptr;
  for (const LibraryKernel& kernel : library.kernels) {
    if (names.emplace_back(readable_name(kernel.symbol.c_str())) != name) continue;
    overloads.push_back(kernel.symbol);
    found = &kernel;
  }
  if (overloads.size() == 1) return *found;
  throw InvalidArgument(printable(
      overloads.empty()
          ? concat("the module has no kernel ", excerpt(name),
                   did_you_mean(name, std::vector<std::string_view>(names.begin(), names.end())))
          : concat(excerpt(name), " is overloaded; ask for ", list_text(overloads, " or "))));
}

void require_parameters(const LibraryKernel& kernel, std::span<const std::size_t> sizes,
                        std::size_t hidden) {
  const std::vector<std::size_t>& real = kernel.parameter_sizes;
  const auto mismatch = [&](const auto&... words) {
    return InvalidArgument(printable(concat(readable_name(kernel.symbol.c_str()), words...)));
  };
  if (real.size() != sizes.size() + hidden) {
    throw mismatch(" has ", real.size(), " parameters, and is declared with ", sizes.size(),
                   hidden == 0 ? ""
                               : concat(" and Triton's ", hidden, " hidden ones. Leave out each ",
                                        "constexpr, and each integer that was specialised to 1."));
  }
  for (std::size_t i = 0; i < real.size(); ++i) {
    const std::size_t declared = i < sizes.size() ? sizes[i] : sizeof(void*);
    if (real[i] == declared) continue;
    throw mismatch(": parameter ", i, " has ", real[i], " bytes, and is declared with ", declared);
  }
}

CompileError compile_error(std::string_view what, std::string_view log) {
  std::string text = printable(concat(what, " does not compile:"));
  while (!log.empty()) {
    std::string line(log.substr(0, log.find('\n')));
    log.remove_prefix(std::min(log.size(), line.size() + 1));
    std::erase(line, '\r');
    std::ranges::replace(line, '\t', ' ');
    text += concat("\n", printable(line));
  }
  return CompileError(text);
}

}  // namespace detail

Module Module::from_bytes(std::string_view image) {
  return Module(
      std::make_shared<const detail::Library>(detail::load_library(detail::checked_image(image))));
}

Module Module::from_file(const std::filesystem::path& path) try {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    throw InvalidArgument("it is a folder");
  }
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw InvalidArgument(std::generic_category().message(errno));
  std::ostringstream contents;
  contents << file.rdbuf();
  return from_bytes(contents.view());
} catch (const InvalidArgument& error) {
  throw InvalidArgument(detail::concat(detail::printable(path.string()), ": ", error.what()));
}

Module Module::from_source(std::string_view source, const CompileOptions& options) {
  return Module(std::make_shared<const detail::Library>(
      detail::load_library(detail::compile(source, options))));
}

detail::LoadedFunction Module::find(std::string_view name,
                                    std::span<const std::size_t> sizes) const {
  const detail::LibraryKernel& kernel = detail::find_kernel(*library_, name);
  detail::require_parameters(kernel, sizes);
  return {{&detail::cuda_backend(), kernel.address}, library_};
}

detail::LoadedFunction Module::find_triton(const TritonMetadata& metadata,
                                           std::span<const std::size_t> sizes) const {
  const detail::LibraryKernel& kernel = detail::find_kernel(*library_, metadata.name);
  detail::require_parameters(kernel, sizes, detail::triton_hidden_parameters);
  return detail::as_triton({{&detail::cuda_backend(), kernel.address}, library_}, sizes.size(),
                           metadata);
}

}  // namespace strideguard
