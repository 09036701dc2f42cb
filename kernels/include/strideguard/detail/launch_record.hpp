#pragma once

#include <string>

#include <strideguard/gpu.hpp>

namespace strideguard::detail {

/// Its texts must last as long as the process.
struct LaunchRecord {
  const char* kernel;
  const char* file;  ///< Null for strideguard's own kernels.
  int line;
  Stream stream;
};

/// "add (train.cu:88)"
std::string to_string(const LaunchRecord& launch);

/// Keeps it for recent_launches(). It neither locks nor allocates.
void remember(const LaunchRecord& launch);

}  // namespace strideguard::detail
