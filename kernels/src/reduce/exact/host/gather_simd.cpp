// The kernels that make a run dense, and the table of all kernels. Highway compiles this file once
// for each instruction set.

#include <algorithm>
#include <array>
#include <cstring>

#include "reduce/exact/host/fixed_size_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/gather_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

template <Dtype Type>
HWY_INLINE void gather_as(const std::byte* first, std::int64_t stride, int count, std::byte* run) {
  constexpr std::int64_t size = info(Type).size;
  if (stride == 0) {
    std::array<std::byte, size> element;
    std::memcpy(element.data(), first, size);
    for (int i = 0; i < count; ++i) std::memcpy(run + i * size, element.data(), size);
    return;
  }
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) std::memcpy(run + i * size, first + i * stride, size);
}

template <Dtype Type>
void gather_lines(TermBlock::Input from, std::int64_t stride, int run, int lines, std::byte* to,
                  std::int64_t to_pitch) {
  constexpr std::int64_t size = info(Type).size;
  // Lines that lie side by side are read together, which uses up each cache line at once.
  if (std::abs(from.pitch) < std::abs(stride) && lines * size >= tuning::cache_line_bytes) {
    for (int i = 0; i < run; ++i) {
      const std::byte* const first = from.first + i * stride;
#pragma GCC unroll 4
      for (int line = 0; line < lines; ++line) {
        std::memcpy(to + line * to_pitch + i * size, first + line * from.pitch, size);
      }
    }
    return;
  }
  for (int line = 0; line < lines; ++line) {
    gather_as<Type>(from.first + line * from.pitch, stride, run, to + line * to_pitch);
  }
}

void gather(TermBlock::Input from, std::int64_t stride, Dtype dtype, int run, int lines,
            std::byte* to, std::int64_t to_pitch) {
  with_float_dtype(dtype, [&]<Dtype Type>() HWY_ATTR {
    gather_lines<Type>(from, stride, run, lines, to, to_pitch);
  });
}

template <Dtype Type>
void widen_as(const std::byte* first, std::int64_t stride, int count, double* run) {
  constexpr std::int64_t size = info(Type).size;
  const auto widen_dense = [&](const std::byte* from, int elements, double* to) HWY_ATTR {
    for (int i = 0; i < elements; i += lanes) {
      hn::StoreU(load_widened<Type>(from + i * size), Doubles(), to + i);
    }
  };
  const int in_place = stride == size ? count / lanes * lanes : 0;
  widen_dense(first, in_place, run);

  alignas(double) std::array<std::byte, (tuning::host_tile + lanes) * size> gathered;
  for (int done = in_place; done < count; done += tuning::host_tile) {
    const int elements = std::min(count - done, tuning::host_tile);
    gather_as<Type>(first + done * stride, stride, elements, gathered.data());
    std::memset(&gathered[elements * size], 0, lanes * size);
    widen_dense(gathered.data(), elements, run + done);
  }
}

void widen(const std::byte* first, std::int64_t stride, Dtype dtype, int count,
           std::span<double> run) {
  with_float_dtype(
      dtype, [&]<Dtype Type>() HWY_ATTR { widen_as<Type>(first, stride, count, run.data()); });
}

[[maybe_unused]] TileKernels kernels() {
  return {
      hwy::TargetName(HWY_TARGET), lanes, gather, widen, add_plain, add_compensated, fold, settle};
}

}  // namespace

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strideguard::detail {

std::span<const TileKernels> tile_kernels() {
  static const auto& usable = STRIDEGUARD_MAKE_USABLE(kernels);
  return usable;
}

}  // namespace strideguard::detail
#endif
