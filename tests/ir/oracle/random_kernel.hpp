#pragma once

#include <cstdint>
#include <string>

namespace strideguard::oracle {

/// The IR of a kernel (ptr a, ptr b, i32 n, i32 m, i64 k) with random indices, guards and loops.
/// It never divides by zero or shifts too far, but its integers may wrap and its loops not end.
std::string random_kernel(std::uint64_t seed);

}  // namespace strideguard::oracle
