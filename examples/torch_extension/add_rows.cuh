#pragma once

// x += y for two matrices, by code that walks rows of unit stride. Nothing here knows PyTorch.

#include <cstdint>
#include <optional>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

/// One block for each row.
template <class T>
__global__ void add_rows(T* x, const T* y, std::int64_t x_pitch, std::int64_t y_pitch,
                         std::int64_t /*rows*/, int columns) {
  for (int i = static_cast<int>(threadIdx.x); i < columns; i += static_cast<int>(blockDim.x)) {
    x[blockIdx.x * x_pitch + i] += y[blockIdx.x * y_pitch + i];
  }
}

template <class T>
void add_rows_on_host(T* x, const T* y, std::int64_t x_pitch, std::int64_t y_pitch,
                      std::int64_t rows, int columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < columns; ++i) x[row * x_pitch + i] += y[row * y_pitch + i];
  }
}

/// Runs where x lies. If `repair` is not given, the caller's sg.policy() says what becomes of a
/// tensor that the code would misread.
inline void launch_add_rows(const sg::View& x, const sg::View& y, std::optional<bool> repair,
                            sg::Stream stream, sg::Allocator& allocator) {
  const auto declared = [](const auto& target) {
    return sg::Kernel{"add_rows",
                      target,
                      sg::inout("x").shape("rows", "columns").rows().may_alias("y"),
                      sg::in("y").shape("rows", "columns").rows().broadcast().convert(),
                      sg::stride_of("x", 0),
                      sg::stride_of("y", 0),
                      sg::size_of("x", 0),
                      sg::size_of("x", 1)};
  };
  static const auto on_gpu = declared(add_rows<float>);
  static const auto on_host = declared(sg::host(add_rows_on_host<float>));

  const std::int64_t rows = x.rank() == 2 ? x.shape()[0] : 0;  // Any other rank is refused.
  sg::LaunchConfig config{.grid = rows, .block = 256, .stream = stream, .allocator = &allocator};
  if (repair) config.policy = *repair ? sg::Policy::copy : sg::Policy::refuse;
  (x.device() == sg::Device::host() ? on_host : on_gpu)[config](x, y);
}
