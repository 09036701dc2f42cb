#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/module.hpp>

// What cuda/ implements for a Module, and the decisions around it, which need no GPU.

namespace strideguard::detail {

struct LibraryKernel {
  const void* address = nullptr;
  std::string symbol{};
  std::vector<std::size_t> parameter_sizes{};
};

/// Code that is ready to load.
struct Image {
  std::string bytes;
  std::map<std::string, std::string, std::less<>> symbols{};  ///< Of CompileOptions::instances.
  std::string ptx{};                                          ///< What NVRTC made the bytes from.
};

class Library {
 public:
  Image image;
  std::vector<LibraryKernel> kernels{};
  std::shared_ptr<void> handle{};
};

Library load_library(Image image);
Image compile(std::string_view source, const CompileOptions& options);

/// CUDA takes an image without its length, and would read past the end of one that is cut off.
/// Throws InvalidArgument.
Image checked_image(std::string_view bytes);

/// Throws InvalidArgument unless the name is that of one kernel.
const LibraryKernel& find_kernel(const Library& library, std::string_view name);

/// Throws InvalidArgument unless the kernel takes parameters of these sizes, and then `hidden`
/// more.
void require_parameters(const LibraryKernel& kernel, std::span<const std::size_t> sizes,
                        std::size_t hidden = 0);

/// A kernel with this many parameters of its own, launched as Triton's own launcher would.
LoadedFunction as_triton(const LoadedFunction& kernel, std::size_t parameters,
                         const TritonMetadata& metadata);

/// Triton 3.6 ends every kernel's parameters with pointers to global and profile scratch memory.
inline constexpr std::size_t triton_hidden_parameters = 2;

CompileError compile_error(std::string_view what, std::string_view log);

}  // namespace strideguard::detail
