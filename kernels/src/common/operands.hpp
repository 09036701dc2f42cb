#pragma once

#include <string_view>
#include <vector>

#include <strideguard/gpu.hpp>
#include <strideguard/layout.hpp>
#include <strideguard/validate.hpp>

// The copy and the reductions hold their own operands to a contract, like any other kernel.

namespace strideguard::detail {

/// Where an operation on these tensors runs: on the current GPU if any of them is in GPU memory, or
/// all are in managed memory; else on the host.
Device choose_device(const Call& call);

/// Before the host works on managed memory, waits for what the stream may still do to it.
void wait_for_managed(const Call& call, Device device, Stream stream);

/// An axis's stride in bytes. It is 0 if there is no view, or no address depends on that stride.
inline std::int64_t byte_stride(const View* view, int axis) {
  if (view == nullptr || !stride_matters(*view, axis)) return 0;
  return view->strides()[axis] * view->element_size();
}

/// Results need not line up with the inputs on axes of size 1.
Dims without_ones(const Dims& shape);

/// The finding for a tensor whose shape should be `needed`.
Finding wrong_shape(const Call& call, std::size_t position, const Dims& needed);

/// Throws a Refusal if there is any finding.
void refuse_if_any(std::string_view operation, std::vector<Finding> findings);

}  // namespace strideguard::detail
