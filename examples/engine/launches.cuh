#pragma once

// The engine's launches. They declare nothing: each is judged from its kernel's PTX.

#include <optional>

#include <strideguard/strideguard.hpp>

#include "kernels.cuh"

namespace engine {

namespace sg = strideguard;

/// `on` gives the target for a kernel, which a test may stand in for.
template <class On>
struct Launches {
  void norm(const sg::View& x, const sg::View& weight, const sg::View& out,
            std::int64_t hidden) const {
    sg::launch(on(rms_norm), {.grid = x.shape()[0], .block = norm_threads}, x, weight, out,
               sg::stride(x, 0), hidden, 1e-6F);
  }

  void activate(const sg::View& x, const sg::View& out) const {
    sg::launch(on(silu_and_multiply), {.grid = x.shape()[0], .block = 256}, x, out,
               x.shape()[1] / 2);
  }

  /// The query and the key are [tokens, heads * head_size].
  void embed(const sg::View& positions, const sg::View& angles, const sg::View& query,
             const std::optional<sg::View>& key) const {
    const std::int64_t head_size = angles.shape()[1];
    const sg::View& either = key ? *key : query;
    sg::launch(on(rope), {.grid = query.shape()[0], .block = 128}, positions, angles, query, key,
               sg::stride(query, 0), sg::stride(either, 0), query.shape()[1] / head_size,
               either.shape()[1] / head_size, head_size);
  }

  void store(const sg::View& key, const sg::View& slots, const sg::View& cache) const {
    sg::launch(on(write_cache), {.grid = key.shape()[0], .block = 128}, key, slots, cache,
               sg::stride(key, 0), sg::stride(cache, 0), cache.shape()[1], cache.shape()[2]);
  }

  void mix(const sg::View& x, const sg::View& weight, const sg::View& out) const {
    const ConvParams params{static_cast<int>(x.shape()[2]),
                            static_cast<int>(weight.shape()[1]),
                            x.strides()[0],
                            x.strides()[1],
                            out.strides()[0],
                            out.strides()[1],
                            static_cast<const float*>(x.data()),
                            static_cast<const float*>(weight.data()),
                            static_cast<float*>(out.data())};
    sg::launch(on(convolve), {.grid = {x.shape()[0], x.shape()[1]}, .block = 128},
               sg::holding(params, x, weight, out));
  }

  On on;
};

}  // namespace engine
