#include "reduce/exact/host/block_reader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace strideguard::detail {

BlockReader::BlockReader(const Reduction& reduction, const Tiling::Shape& shape,
                         const TileKernels& kernels)
    : reduction_(reduction),
      shape_(shape),
      kernels_(kernels),
      block_dtype_(reduction.is_mixed() ? Dtype::float64 : reduction.dtype) {}

TermBlock BlockReader::read(const Tiling::Step& step) {
  return {shape_.kind,
          block_dtype_,
          std::max(step.run, kernels_.lanes),
          step.lines,
          read_input(Reduction::x, step),
          reduction_.is_dot ? read_input(Reduction::y, step) : TermBlock::Input{}};
}

TermBlock::Input BlockReader::read_input(std::size_t input, const Tiling::Step& step) {
  if (!is_read_in_place(reduction_, input, shape_.run.strides[input], step.run, kernels_.lanes)) {
    return pack(input, step);
  }
  return {step.first[input], shape_.lines.strides[input]};
}

/// A run that is shorter than a vector is filled up with zeros.
TermBlock::Input BlockReader::pack(std::size_t input, const Tiling::Step& step) {
  const std::span<double> buffer = buffers_[input].elements;
  auto* const packed = reinterpret_cast<std::byte*>(buffer.data());
  const Dtype dtype = reduction_.input_dtypes[input];
  const std::int64_t size = info(block_dtype_).size;
  const std::int64_t stride = shape_.run.strides[input];
  const std::int64_t pitch = shape_.lines.strides[input];
  const std::int64_t packed_run = std::max(step.run, kernels_.lanes);

  // A broadcast line is packed once, and lines that continue each other are packed as one.
  int lines = pitch == 0 ? 1 : step.lines;
  int run = step.run;
  if (run < packed_run) {
    std::memset(packed, 0, lines * packed_run * size);
  } else if (pitch == run * stride) {
    run *= std::exchange(lines, 1);
  }
  if (dtype == block_dtype_) {
    kernels_.gather({step.first[input], pitch}, stride, dtype, run, lines, packed,
                    packed_run * size);
  } else {
    for (int line = 0; line < lines; ++line) {
      kernels_.widen(step.first[input] + line * pitch, stride, dtype, run,
                     buffer.subspan(line * packed_run));
    }
  }
  return {packed, pitch == 0 ? 0 : packed_run * size};
}

}  // namespace strideguard::detail
