#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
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

/// The views that a kernel writes: `out`, or `{out, mean, variance}`.
struct KernelOutputs {
  KernelOutputs(const View& one) : views{one} {}
  KernelOutputs(std::initializer_list<View> some) : views(some) {}
  KernelOutputs(std::vector<View> some) : views(std::move(some)) {}

  std::vector<View> views;
};

struct LayoutCheck {
  bool allow_refusal = true;  ///< A Refusal is no wrong result, and so passes unless this is false.
  Stream stream = nullptr;
};

/// A line for each variant on which the kernel writes other bits to an output than on its dense
/// twin. Each is run with the outputs poisoned, and with what they hold now, which they hold again
/// afterwards. Throws InvalidArgument if the kernel writes nothing but NaN to an output.
std::vector<std::string> find_layout_dependence(const KernelUnderTest& kernel,
                                                const std::vector<View>& inputs,
                                                const KernelOutputs& outputs,
                                                const LayoutCheck& check = {});

}  // namespace strideguard::matchers
