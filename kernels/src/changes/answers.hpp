#pragma once

#include <cstdint>

#include <strideguard/gpu.hpp>

// The pinned memory in which each block of a comparison leaves its answer for the host.

namespace strideguard::detail {

enum Answer : std::uint32_t {  // NOLINT(performance-enum-size): a GPU stores whole words.
  pending,
  same,
  different
};

inline constexpr int max_answers = 1024;

/// Room for `max_answers`, which every GPU can reach. It is kept for reuse once it is given back.
std::uint32_t* take_answers();
void give_back_answers(std::uint32_t* answers);

/// Starts `blocks` blocks, which compare so many bytes and answer.
void compare_on_gpu(const void* copy, const void* baseline, std::int64_t bytes,
                    std::uint32_t* answers, int blocks, Stream stream);

}  // namespace strideguard::detail
