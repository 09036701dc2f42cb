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

/// The path of nvcc's PTX, if the tests are to run on that.
inline const char* kernels_ptx() { return std::getenv("KERNELS_PTX"); }

/// From clang's IR, or from that PTX with the IR's names.
inline const Summary& kernel(const std::string& name) {
  static std::map<std::string, Summary> known;
  if (known.contains(name)) return known.at(name);
  Summary& summary = known[name] = summarize(kernels_ir(), name);
  if (const char* path = kernels_ptx()) {
    const Summary named = std::exchange(
        summary, summarize_ptx((std::ostringstream() << std::ifstream(path).rdbuf()).str(), name));
    for (std::size_t i = 0; i < named.arity(); ++i)
      summary.parameters.at(i).name = named.parameters[i].name;
  }
  return summary;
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

/// An argument with its origin. A plain number is of unknown origin.
struct Given {
  Given(const View& tensor) : argument(tensor) {}
  Given(Argument any) : argument(any) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Given(Number number) : argument(number) {}
  Given(Argument any, Origin its) : argument(any), origin(std::move(its)) {}

  Argument argument;
  Origin origin{};
};

/// The stride of an axis of the tensor at a position. Its value is filled in.
inline Given stride(std::size_t tensor, int axis) {
  return {{}, {Origin::Kind::stride, {tensor}, axis}};
}
inline Given literal(std::int64_t number) { return {number, {Origin::Kind::no_stride}}; }

/// A launch that holds its own arguments. Their views must outlive it.
struct HeldLaunch : Launch {
  HeldLaunch(Triple its_grid, Triple its_block, std::initializer_list<Given> given) {
    for (Triple* extents : {&its_grid, &its_block})
      std::replace(extents->begin() + 1, extents->end(), 0, 1);
    for (const auto& [argument, origin] : given) {
      values.push_back(origin.kind == Origin::Kind::stride
                           ? given.begin()[origin.tensors[0]].argument.view->strides()[origin.axis]
                           : argument);
      their_origins.push_back(origin);
    }
    static_cast<Launch&>(*this) = {
        .grid = its_grid, .block = its_block, .arguments = values, .origins = their_origins};
  }
  HeldLaunch(const HeldLaunch&) = delete;
  HeldLaunch& operator=(const HeldLaunch&) = delete;

  std::vector<Argument> values;
  std::vector<Origin> their_origins;
};

inline Judgement judged(const std::string& name, Triple grid, Triple block,
                        std::initializer_list<Given> arguments) {
  return judge(kernel(name), HeldLaunch(grid, block, arguments));
}

/// "wrong safe safe"
inline std::string text_of(const Judgement& judgement) {
  std::string text;
  for (const Ruling& ruling : judgement.rulings)
    text.append(text.empty() ? "" : " ").append(to_string(ruling.verdict));
  return text;
}

inline std::string verdicts(const std::string& name, Triple grid, Triple block,
                            std::initializer_list<Given> arguments) {
  return text_of(judged(name, grid, block, arguments));
}

}  // namespace strideguard::ir
