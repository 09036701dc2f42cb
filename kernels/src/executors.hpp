#pragma once

#include <cstdint>

#include <strideguard/gpu.hpp>

// What host/ and cuda/ implement. A build without CUDA has cuda/absent.cpp, where each throws.

namespace strideguard::detail {

struct CopyPlan;
struct ReducePlan;

void copy_on_host(const CopyPlan& plan);
void copy_on_gpu(const CopyPlan& plan, Stream stream);

/// `scratch` has room for plan.partials accumulators.
void reduce_on_host(const ReducePlan& plan, void* scratch);
void reduce_on_gpu(const ReducePlan& plan, void* scratch, Stream stream);

void* allocate_on_gpu(std::int64_t bytes, int gpu, Stream stream);
void free_on_gpu(void* data, Stream stream) noexcept;

}  // namespace strideguard::detail
