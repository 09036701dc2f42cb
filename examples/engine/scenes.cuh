#pragma once

// Right and wrong uses of the engine's launches.

#include <functional>
#include <string_view>
#include <vector>

#include "launches.cuh"

namespace engine {

struct Scene {
  std::string_view name;
  std::optional<sg::Rule> fault;  ///< Nothing if the launch is right.
  std::function<void()> launch;
};

/// `zeros(dtype, shape)` gives a new tensor.
template <class On, class Zeros>
std::vector<Scene> scenes(const Launches<On>& run, const Zeros& zeros) {
  using enum sg::Rule;
  constexpr std::int64_t tokens = 48;
  constexpr std::int64_t hidden = 4096;
  const auto half = [&](const sg::Dims& shape) { return zeros(sg::Dtype::float16, shape); };
  const auto real = [&](const sg::Dims& shape) { return zeros(sg::Dtype::float32, shape); };
  const sg::View x = half({tokens, hidden});
  const sg::View out = half({tokens, hidden});
  const sg::View weight = half({hidden});
  const sg::View gated = half({tokens, 2 * hidden});
  const sg::View qkv = half({tokens, hidden + 2048});
  const sg::View q = qkv.sliced(1, 0, hidden);
  const sg::View k = qkv.sliced(1, hidden, hidden + 1024);
  const sg::View places = zeros(sg::Dtype::int64, {tokens});
  const sg::View angles = real({512, 128});
  const sg::View keys_of_cache = half({8, 2, 16, 1024}).as_strided({8, 16, 1024}, {32768, 1024, 1});
  const sg::View signal = real({2, 24, 300});
  const sg::View filtered = real({2, 24, 300});
  const sg::View taps = real({24, 4});
  const sg::View ragged = half({tokens, 4100});
  const sg::View ragged_out = half({tokens, 4100});
  const sg::View ragged_weight = half({4100});
  const sg::View transposed = half({hidden, tokens}).transposed();
  const sg::View half_of_channels = real({2, 48, 300}).sliced(1, 24, 48);
  // A refused launch touches no memory, so these two need none of their own.
  const auto huge = [&](std::uintptr_t address, std::int64_t width) {
    return sg::View(reinterpret_cast<void*>(address), sg::Dtype::float16, {300'000, width},
                    {width, 1}, x.device());
  };
  const sg::View huge_gated = huge(std::uintptr_t{1} << 40, 2 * hidden);
  const sg::View huge_out = huge(std::uintptr_t{1} << 41, hidden);
  return {
      {"a norm", {}, [=] { run.norm(x, weight, out, hidden); }},
      {"a norm in place", {}, [=] { run.norm(x, weight, x, hidden); }},
      {"a norm of the queries of a fused QKV", {}, [=] { run.norm(q, weight, out, hidden); }},
      {"an activation", {}, [=] { run.activate(gated, out); }},
      {"RoPE with no key", {}, [=] { run.embed(places, angles, x, std::nullopt); }},
      {"RoPE on a fused QKV", {}, [=] { run.embed(places, angles, q, k); }},
      {"a cache write from a fused QKV", {}, [=] { run.store(k, places, keys_of_cache); }},
      {"a convolution", {}, [=] { run.mix(signal, taps, filtered); }},
      {"a convolution of half the channels",
       {},
       [=] { run.mix(half_of_channels, taps, filtered); }},
      {"n too large", out_of_bounds, [=] { run.norm(x, weight, out, hidden + 8); }},
      {"a short output", out_of_bounds, [=] { run.activate(gated, out.sliced(0, 0, tokens - 1)); }},
      {"a short weight", out_of_bounds,
       [=] { run.norm(x, weight.sliced(0, 0, hidden / 2), out, hidden); }},
      {"a misaligned slice", alignment,
       [=] { run.norm(qkv.sliced(1, 4, hidden + 4), weight, out, hidden); }},
      {"rows that the vectors do not divide", out_of_bounds,
       [=] { run.norm(ragged, ragged_weight, ragged_out, 4100); }},
      {"a 32-bit wrap", index_overflow, [=] { run.activate(huge_gated, huge_out); }},
      {"a transposed output", layout, [=] { run.activate(gated, transposed); }},
      {"channels last, inside the struct", layout,
       [=] { run.mix(signal.as_strided({2, 24, 300}, {7200, 1, 24}), taps, filtered); }},
  };
}

}  // namespace engine
