#pragma once

#include <string>
#include <utility>

#include <strideguard/error.hpp>
#include <strideguard/spans.hpp>
#include <strideguard/view.hpp>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace strideguard {

/// A cudaStream_t. Work on host memory ignores it.
using Stream = CUstream_st*;

/// A CUDA call failed, or there is no GPU to make it on.
class CudaError : public Error {
 public:
  CudaError(int code, const std::string& message) : Error(message), code_(code) {}

  /// A cudaError_t.
  int code() const { return code_; }

 private:
  int code_;
};

/// Whether this build has CUDA, and this machine a driver and a GPU.
bool has_gpu();

/// The calling thread's GPU. Throws CudaError if there is none.
Device current_gpu();

/// Waits for a stream of the current GPU.
void synchronize(Stream stream = nullptr);

/// Loads strideguard's own kernels onto the current GPU. CUDA otherwise loads each at its first
/// use, which may wait for all running work, and so deadlock with a kernel that waits for another.
void preload();

/// The same view, with the device that CUDA reports for its pointer and, for memory from
/// cudaMalloc, the extent of the allocation. Without a GPU, all memory is the host's.
View located(const View& view);

/// A view whose device is looked up. The lookup takes about 100 ns: keep the view, or give the
/// device to View's constructor.
template <Element T>
View view(T* data, Dims shape, Dims strides) {
  return located(View(data, std::move(shape), std::move(strides), Device::host()));
}
template <Element T>
View view(T* data, const Dims& shape) {
  return view(data, shape, contiguous_strides(shape));
}
template <class Span>
  requires ElementSpan<Span> || ElementMdspan<Span>
View view(const Span& span) {
  return located(view(span, Device::host()));
}

namespace detail {

/// Whether work put on this stream goes into a graph.
bool is_capturing(Stream stream);

}  // namespace detail
}  // namespace strideguard
