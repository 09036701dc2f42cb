#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Questions to CUDA's driver, if the program has loaded it. They go to the driver and not to a
// runtime, since a runtime would keep an error of ours for the program's next check.

namespace strideguard::python {

struct KernelFacts {
  std::string symbol;
  int architecture = 0;  ///< The virtual one that it was compiled for.
  std::optional<std::vector<std::int64_t>> parameter_bytes{};
};

/// `kernel` is a CUkernel, a CUfunction, or a stub on the host. For a stub, `runtime` is an address
/// in the CUDA runtime that knows it.
KernelFacts facts_of_kernel(const void* kernel, const void* runtime);

/// The symbol alone, of a CUkernel or a CUfunction. It is empty if the driver does not tell it.
std::string_view symbol_of_kernel(const void* kernel);

/// False proves that no kernel has been launched in this process.
bool has_cuda_started();

/// The name of the error that has killed this thread's context, if one has.
std::optional<std::string> find_device_fault();

}  // namespace strideguard::python
