#pragma once

#include <string>
#include <vector>

#include <strideguard/strideguard.hpp>

#include "support/backends.hpp"
#include "support/findings.hpp"

// Each test kernel is a plain loop, which one GPU thread or the host runs.

#ifdef __CUDACC__
#define TEST_KERNEL __host__ __device__ static
#else
#define TEST_KERNEL static
#endif

namespace strideguard::testing {

struct Add {
  TEST_KERNEL void run(const int* x, const int* y, int* sums, int count) {
    for (int i = 0; i < count; ++i) sums[i] = x[i] + y[i];
  }
};

struct AddRows {
  TEST_KERNEL void run(const int* x, int* sums, int x_pitch, int sums_pitch, int rows,
                       int columns) {
    for (int row = 0; row < rows; ++row) {
      for (int i = 0; i < columns; ++i) sums[row * sums_pitch + i] += x[row * x_pitch + i];
    }
  }
};

/// Shows what a kernel is handed.
struct Report {
  TEST_KERNEL void run(const int* x, std::int64_t* seen, std::int64_t first, short second) {
    seen[0] = reinterpret_cast<std::int64_t>(x);
    seen[1] = first;
    seen[2] = second;
  }
};

#ifdef __CUDACC__
template <class Body, class... Ps>
__global__ void on_one_thread(Ps... values) {
  Body::run(values...);
}
#endif

template <class Body, class... Ps>
Target<Ps...> target_on([[maybe_unused]] Device device, void (*function)(Ps...)) {
#ifdef __CUDACC__
  if (device != Device::host()) return on_one_thread<Body, Ps...>;
#endif
  return host(function, "test kernel");
}

inline std::vector<int> counting(std::int64_t count, int first = 0) {
  std::vector<int> values(count);
  for (int& value : values) value = first++;
  return values;
}

class LauncherTest : public BackendTest {
 protected:
  LauncherTest() {
    reset_copy_stats();
    set_log_handler([this](std::string_view message) { log.emplace_back(message); });
  }
  ~LauncherTest() override { set_log_handler({}); }

  template <class Body>
  static auto target() {
    return target_on<Body>(device(), Body::run);
  }
  static Memory<int> ints(std::int64_t count, int first = 0) {
    return {counting(count, first), device()};
  }

  /// Of all kernels together.
  static CopyCounts copies() {
    CopyCounts total;
    for (const auto& [kernel, stats] : copy_stats()) {
      total = {total.launches + stats.direct.launches, total.copies + stats.direct.copies,
               total.bytes + stats.direct.bytes};
    }
    return total;
  }

  static auto add_rows(const TensorDeclaration& x = in("x").unit_stride(),
                       const TensorDeclaration& sums = inout("sums").unit_stride()) {
    return Kernel{"add_rows",
                  target<AddRows>(),
                  x,
                  sums,
                  stride_of("x", 0),
                  stride_of("sums", 0),
                  size_of({"x", "sums"}, 0),
                  size_of({"x", "sums"}, 1)};
  }

  static constexpr LaunchConfig copying{.policy = Policy::copy};
  std::vector<std::string> log;
};

}  // namespace strideguard::testing
