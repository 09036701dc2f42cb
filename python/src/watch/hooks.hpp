#pragma once

#include <string_view>

// The functions that an extension's calls are diverted from. Each of these gives the hook for a
// function of that name, or null if there is none.

namespace strideguard::python {

/// For the functions of CUDA's runtime and driver that launch a kernel.
void* launch_hook(std::string_view name, void* function);

/// For dlsym. A library that has its own CUDA runtime, or none, gets the driver's functions so.
void* lookup_hook(std::string_view name, void* function);

/// For PyTorch's functions that give a tensor's address, or that make a tensor from another.
void* tensor_hook(std::string_view name, void* function);

}  // namespace strideguard::python
