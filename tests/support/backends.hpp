#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <ostream>
#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>

namespace strideguard::testing {

enum class Backend : std::uint8_t { host, gpu };

inline void PrintTo(Backend backend, std::ostream* out) {
  *out << (backend == Backend::host ? "host" : "gpu");
}

class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no GPU";
  }
};

/// Instantiate with STRIDEGUARD_ON_BOTH_BACKENDS.
class BackendTest : public ::testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    if (GetParam() == Backend::gpu && !has_gpu()) GTEST_SKIP() << "no GPU";
  }
  static Device device() { return GetParam() == Backend::gpu ? current_gpu() : Device::host(); }
};

#define STRIDEGUARD_ON_BOTH_BACKENDS(suite)                                         \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(Backend::host, Backend::gpu), \
                           ::testing::PrintToStringParamName())

/// Values in a device's memory.
template <class T>
class Memory {
 public:
  Memory(const std::vector<T>& values, Device device)
      : buffer_(static_cast<std::int64_t>(values.size() * sizeof(T)), device) {
    write(values);
  }

  void write(const std::vector<T>& values) const {
    copy(bytes(), View(values.data(), Dtype::uint8, {buffer_.bytes()}, {1}, Device::host()));
    wait();
  }

  std::vector<T> read() const {
    std::vector<T> values(buffer_.bytes() / sizeof(T));
    copy(View(values.data(), Dtype::uint8, {buffer_.bytes()}, {1}, Device::host()), bytes());
    wait();
    return values;
  }

  View view(const Dims& shape) const { return buffer_.view(*dtype_of<T>, shape); }
  View view(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const {
    return view({}).as_strided(shape, strides, offset);
  }

  /// A view of another dtype, at any byte.
  View view_as(Dtype dtype, const Dims& shape, const Dims& strides,
               std::int64_t byte_offset) const {
    return View(static_cast<char*>(buffer_.data()) + byte_offset, dtype, shape, strides,
                buffer_.device())
        .within({buffer_.data(), buffer_.bytes()});
  }

 private:
  View bytes() const { return buffer_.view(Dtype::uint8, {buffer_.bytes()}); }
  void wait() const {
    if (buffer_.device() != Device::host()) synchronize();
  }

  Buffer buffer_;
};

}  // namespace strideguard::testing
