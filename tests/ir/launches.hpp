#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <sstream>

#include <strideguard/ir/judge.hpp>

// Launches of the kernels in kernels.cu, on tensors that are metadata only.

namespace strideguard::ir {

inline const std::string& kernels_ir() {
  static const std::string text =
      (std::ostringstream() << std::ifstream(STRIDEGUARD_KERNELS_IR).rdbuf()).str();
  return text;
}

inline const Summary& kernel(const std::string& name) {
  static std::map<std::string, Summary> known;
  if (!known.contains(name)) known.emplace(name, summarize(kernels_ir(), name));
  return known.at(name);
}

inline View dense(const Dims& shape, Dtype dtype = Dtype::float32) {
  return {reinterpret_cast<void*>(std::uintptr_t{1} << 40), dtype, shape, contiguous_strides(shape),
          Device::host()};
}

inline View transposed(std::int64_t rows, std::int64_t cols) {
  return dense({cols, rows}).transposed();
}

/// The queries of a fused QKV.
inline View third(std::int64_t rows, std::int64_t cols) {
  return dense({rows, 3 * cols}).sliced(1, 0, cols);
}

/// The arguments must outlive it, as they do within one expression.
inline Launch launch_of(Triple grid, Triple block, std::initializer_list<Argument> arguments) {
  for (Triple* extents : {&grid, &block}) std::replace(extents->begin() + 1, extents->end(), 0, 1);
  return {grid, block, {arguments.begin(), arguments.size()}};
}

inline Judgement judged(const std::string& name, Triple grid, Triple block,
                        std::initializer_list<Argument> arguments) {
  return judge(kernel(name), launch_of(grid, block, arguments));
}

/// "wrong safe safe"
inline std::string verdicts(const std::string& name, Triple grid, Triple block,
                            std::initializer_list<Argument> arguments) {
  std::string text;
  for (const Ruling& ruling : judged(name, grid, block, arguments).rulings) {
    text.append(text.empty() ? "" : " ").append(to_string(ruling.verdict));
  }
  return text;
}

}  // namespace strideguard::ir
