#pragma once

#include <cstdint>

#include <strideguard/gpu.hpp>

#include "common/gpu_traits.hpp"
#include "copy/gpu/tuning.hpp"

// What each operation implements for the host and for the GPU. A build without CUDA has
// runtime/no_cuda.cpp, where each of the GPU's throws.

namespace strideguard::detail {

struct ChangesPlan;
struct ConvertPlan;
struct CopyPlan;
struct ExactPlan;
struct Moments;
struct ReducePlan;
struct Reduction;
struct TermRule;
struct TermWalk;

/// The host's side of this is in copy/host/copy.hpp.
void copy_on_gpu(const CopyPlan& plan, Stream stream, const tuning::Copy& tuning = {});

void copy_changes_on_host(const ChangesPlan& plan);
void copy_changes_on_gpu(const ChangesPlan& plan, Stream stream);

void convert_on_host(const ConvertPlan& plan);
void convert_on_gpu(const ConvertPlan& plan, Stream stream, const tuning::Copy& tuning = {});

/// The lowest byte offset of a value that does not fit, or no_misfit. The GPU stores it as an
/// int64.
std::int64_t find_misfit_on_host(const ConvertPlan& plan);
void find_misfit_on_gpu(const ConvertPlan& plan, void* first_misfit, Stream stream);

/// `scratch` has room for plan.partials accumulators.
void reduce_on_host(const ReducePlan& plan, void* scratch, int threads);
void reduce_on_gpu(const ReducePlan& plan, void* scratch, Stream stream);

GpuTraits traits_of(int gpu);

/// The host's side of these is in reduce/exact/host/exact.hpp.
void exact_on_gpu(const ExactPlan& plan, void* scratch, Stream stream);
void accumulate_on_gpu(const Reduction& reduction, std::int64_t* state, Stream stream);
void round_on_gpu(const View& value, const std::int64_t* state, Stream stream);

/// Stores the moments of every sum, for a precision test.
void moments_on_host(const TermWalk& terms, const TermRule& rule, Moments* moments);
void moments_on_gpu(const TermWalk& terms, const TermRule& rule, Moments* moments, Stream stream);

void* allocate_on_gpu(std::int64_t bytes, int gpu, Stream stream);
void free_on_gpu(void* data, Stream stream) noexcept;

// One kernel of each .cu file that a launch may need, by which preload() finds the rest.
const void* a_changes_kernel();
const void* a_convert_kernel();
const void* a_copy_kernel();
const void* a_reduce_kernel();
const void* an_exact_kernel();
const void* an_exact_columns_kernel();
const void* an_exact_few_rows_kernel();
const void* an_exact_rows_kernel();
const void* an_exact_short_rows_kernel();
const void* an_exact_tiles_kernel();
const void* an_exact_weighted_columns_kernel();

}  // namespace strideguard::detail
