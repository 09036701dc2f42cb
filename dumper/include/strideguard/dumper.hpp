#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <strideguard/dump_writer.hpp>
#include <strideguard/refusal_handler.hpp>

namespace strideguard {

/// Saves views from any device, with their strides and sharing, for stride-audit and torch.load. It
/// first waits for `stream`, or saves no values if that is being captured. Returns a sentence for
/// each kind of thing that the file could not take. Throws FormatError or CudaError.
std::vector<std::string> dump_tensors(const std::filesystem::path& path,
                                      const std::vector<View>& views, Stream stream = nullptr);

struct DumpLimits {
  int files = 16;                              ///< Later refusals are not saved.
  std::int64_t bytes = std::int64_t{1} << 30;  ///< A larger launch is saved without its values.
};

/// From now on, each refused launch's tensors are saved in this folder, and the refusal names the
/// file. It sets the refusal handler; set_refusal_handler({}) ends it.
void dump_on_refusal(const std::filesystem::path& folder, DumpLimits limits = {});

}  // namespace strideguard
