#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/target.hpp>

namespace strideguard {

/// Source or PTX that does not compile. what() has the compiler's whole log.
class CompileError : public Error {
 public:
  using Error::Error;
};

struct CompileOptions {
  std::string file_name = "kernel.cu";   ///< For the log.
  std::vector<std::string> flags{};      ///< NVRTC's. Without -arch, it is the current GPU's.
  std::vector<std::string> instances{};  ///< Templates to instantiate, such as "add<float>".
};

/// What Triton says of a kernel that it has compiled, under the names in its metadata.
struct TritonMetadata {
  std::string name;
  std::int64_t num_warps = 4;
  std::int64_t num_ctas = 1;
  std::int64_t shared = 0;
  std::int64_t global_scratch_size = 0;
  std::int64_t profile_scratch_size = 0;
  bool launch_cooperative_grid = false;
};

namespace detail {

class Library;

struct LoadedFunction {
  Function function;
  std::shared_ptr<const void> owner;
};

}  // namespace detail

/// Kernels that are loaded at run time, for every GPU. The code stays loaded for as long as the
/// module or any of its functions lives, which must be until their launches and graphs are done.
class Module {
 public:
  /// A cubin, a fatbin or PTX, told apart by content. Throws InvalidArgument for anything else.
  static Module from_bytes(std::string_view image);
  static Module from_file(const std::filesystem::path& path);
  /// CUDA C++, compiled by NVRTC.
  static Module from_source(std::string_view source, const CompileOptions& options = {});

  /// A kernel for sg::launch or a Kernel, by its symbol or as it was written ("ops::add<float>").
  /// Throws InvalidArgument unless it has as many parameters as Ps, each of the same size.
  template <class... Ps>
  Target<Ps...> function(std::string_view name) const {
    return typed<Ps...>(find(name, sizes_of<Ps...>));
  }

  /// Ps are the arguments that Triton has not made constants. A launch gives only the grid, in
  /// programs: the block, the shared memory and the hidden scratch parameters are supplied.
  template <class... Ps>
  Target<Ps...> triton_function(const TritonMetadata& metadata) const {
    return typed<Ps...>(find_triton(metadata, sizes_of<Ps...>));
  }

 private:
  explicit Module(std::shared_ptr<const detail::Library> library) : library_(std::move(library)) {}

  template <class... Ps>
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer's own size is meant.
  static constexpr std::array<std::size_t, sizeof...(Ps)> sizes_of{sizeof(Ps)...};

  template <class... Ps>
  static Target<Ps...> typed(const detail::LoadedFunction& loaded) {
    return Target<Ps...>(loaded.function, loaded.owner);
  }

  detail::LoadedFunction find(std::string_view name, std::span<const std::size_t> sizes) const;
  detail::LoadedFunction find_triton(const TritonMetadata& metadata,
                                     std::span<const std::size_t> sizes) const;

  std::shared_ptr<const detail::Library> library_;
};

}  // namespace strideguard
