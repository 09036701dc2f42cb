#pragma once

#include <string>

#include <strideguard/view.hpp>

// What NVIDIA's driver can tell without CUDA's runtime. A build without CUDA has no runtime, and
// one whose runtime is newer than the driver cannot use it. Another library in the process may
// still hold GPU memory in both cases.
//
// Versions are numbered as in CUDA: 12080 is 12.8.

namespace strideguard::detail {

/// The newest CUDA that the driver runs, or 0 if there is no driver.
int driver_version();

/// The version of the runtime that is linked, or 0 in a build without CUDA.
int runtime_version();

/// Whether the process sees just one GPU, which is then always the current one.
bool has_one_gpu();

/// The oldest driver on which our kernels run with that runtime.
int needed_driver(int runtime);

/// Why a driver of this version cannot run our kernels with that runtime, or nothing if it can.
std::string driver_problem(int driver, int runtime);

/// Why has_gpu() is false, as a sentence, or nothing if it is true.
std::string gpu_problem();

/// Throws a CudaError with this code, which has that reason.
[[noreturn]] void throw_no_gpu(int code);

struct Location {
  View view;
  int status = 0;  ///< A CUresult. Unless it is 0, the view is put on the host.
};

/// Where the driver says that a view's memory lies. It fails until something has started CUDA, and
/// until then there is no GPU memory.
Location ask_driver_for_location(const View& view);

}  // namespace strideguard::detail
