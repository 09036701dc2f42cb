#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/ir/summary.hpp>

// Finds the PTX in a program, a library, an object or a fatbin. nvcc gives each source file a
// *fatbin*, which has an entry of machine code or of PTX for each architecture. For example,
// `-arch=sm_90` leaves machine code for sm_90 and PTX for compute_90, most often compressed.

namespace strideguard::ir {

/// One module of PTX in a binary.
struct PtxEntry {
  enum class Packing : std::uint8_t { none, lz4, zstd };

  int architecture = 0;  ///< 90 for compute_90.
  Packing packing = Packing::none;
  std::string_view bytes;
  std::uint64_t text_bytes = 0;

  /// Throws UnreadableIr if it is damaged or too large.
  std::string text() const;
};

struct BinaryIndex {
  std::vector<PtxEntry> entries;  ///< In the order of the file.
  bool has_machine_code = false;
};

/// Whether these are the first bytes of an ELF file, an archive or a fatbin.
bool is_binary(std::string_view bytes);

/// The result refers to the bytes. Throws UnreadableIr.
BinaryIndex index_binary(std::string_view bytes);

/// The symbols of the kernels in a module of PTX. Throws UnreadableIr.
std::vector<std::string> kernels_in(std::string_view ptx);

/// The module that defines a kernel for an architecture, if there is one. Throws UnreadableIr if
/// there are several, and the kernel is `static` and differs between them.
std::optional<std::string> find_ptx(const BinaryIndex& index, std::string_view symbol,
                                    int architecture);

/// What to tell someone whose binary has no PTX.
inline constexpr std::string_view how_to_keep_ptx =
    "To keep PTX, compile with -arch=sm_90 or with code=compute_90 for your GPU's architecture. In "
    "CMake leave out \"-real\", and in TORCH_CUDA_ARCH_LIST add \"+PTX\".";

}  // namespace strideguard::ir
