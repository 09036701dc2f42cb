#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard::detail {

struct OddLayout {
  /// To allocate for a tensor like `model`, so that a flat read of it stays in bounds too.
  std::int64_t bytes_for(const View& model) const;

  std::string name;
  Dims strides;
  std::int64_t offset = 0;
};

/// The layouts that for_each_layout() gives this input.
std::vector<OddLayout> odd_layouts(const View& input);

}  // namespace strideguard::detail

namespace strideguard::matchers {

/// Fresh copies of a kernel's inputs, one of them laid out oddly. What lies between its elements
/// has every bit set, which is NaN in most float dtypes, and a flat read of it stays in bounds.
struct LayoutVariant {
  std::size_t argument;
  std::string description;  ///< "input 0 (x) transposed: float32 [4, 8], strides (1, 4)"
  std::vector<View> inputs;
  /// The same values, all contiguous. A broadcast repeats the first slice of the original.
  std::vector<View> dense;
};

/// Visits each input transposed, permuted, padded, stepped, broadcast and misaligned, as far as its
/// shape allows. The copies are ready, and last until `visit` returns.
void for_each_layout(const std::vector<View>& inputs,
                     const std::function<void(const LayoutVariant&)>& visit,
                     Stream stream = nullptr);

using KernelUnderTest = std::function<void(const std::vector<View>& inputs)>;

/// A line for each variant on which the kernel writes other bits to `output` than on its dense
/// twin, or throws a Refusal. Each is run with `output` poisoned, and with what it holds now, which
/// it holds again afterwards. Throws InvalidArgument if the kernel writes nothing but NaN there.
std::vector<std::string> find_layout_dependence(const KernelUnderTest& kernel,
                                                const std::vector<View>& inputs, const View& output,
                                                Stream stream = nullptr);

}  // namespace strideguard::matchers
