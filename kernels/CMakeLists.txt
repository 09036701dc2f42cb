strideguard_add_library(kernels
  src/changes/changes.cpp
  src/changes/comparison.cpp
  src/changes/host.cpp
  src/changes/round_trip.cpp
  src/common/operands.cpp
  src/common/parallel.cpp
  src/convert/convert.cpp
  src/convert/host.cpp
  src/copy/copy.cpp
  src/copy/gpu/box_cost.cpp
  src/copy/gpu/box_plan.cpp
  src/copy/gpu/box_shape.cpp
  src/copy/gpu/box_staging.cpp
  src/copy/gpu/strategy.cpp
  src/copy/gpu/tile_plan.cpp
  src/copy/host/box_copy.cpp
  src/copy/host/buffered.cpp
  src/copy/host/copy.cpp
  src/copy/host/simd.cpp
  src/copy/host/tiling.cpp
  src/copy/word_plan.cpp
  src/precision/accuracy/bias.cpp
  src/precision/accuracy/causes.cpp
  src/precision/accuracy/compare.cpp
  src/precision/accuracy/expected_error.cpp
  src/precision/accuracy/relative_errors.cpp
  src/precision/accuracy/table.cpp
  src/precision/accuracy/text.cpp
  src/precision/error_map.cpp
  src/precision/results.cpp
  src/precision/sums/arithmetic.cpp
  src/precision/sums/causes.cpp
  src/precision/sums/compare.cpp
  src/precision/sums/controls.cpp
  src/precision/sums/host.cpp
  src/precision/sums/inputs.cpp
  src/precision/sums/judge.cpp
  src/precision/sums/matmul.cpp
  src/precision/sums/missing_terms.cpp
  src/precision/sums/rounding_model.cpp
  src/precision/sums/text.cpp
  src/precision/text.cpp
  src/precision/value_causes.cpp
  src/reduce/accumulator.cpp
  src/reduce/exact/host/block_pass.cpp
  src/reduce/exact/host/block_reader.cpp
  src/reduce/exact/host/compensated_sum_simd.cpp
  src/reduce/exact/host/exact.cpp
  src/reduce/exact/host/fixed_point_pass.cpp
  src/reduce/exact/host/gather_simd.cpp
  src/reduce/exact/host/plain_sum_simd.cpp
  src/reduce/exact/host/settle_simd.cpp
  src/reduce/exact/host/tiling.cpp
  src/reduce/exact/packing.cpp
  src/reduce/exact/plan.cpp
  src/reduce/exact/tile_plan.cpp
  src/reduce/problem.cpp
  src/reduce/reduce.cpp
  src/reduce/tree/host.cpp
  src/reduce/tree/plan.cpp
  src/runtime/allocator.cpp
  src/runtime/buffer.cpp
  src/runtime/diagnostics.cpp
  src/runtime/driver.cpp
  src/runtime/process_state.cpp)

find_package(Threads REQUIRED)
target_link_libraries(strideguard_kernels PUBLIC strideguard::validator Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(strideguard_kernels SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
set_source_files_properties(
  src/reduce/exact/host/compensated_sum_simd.cpp src/reduce/exact/host/plain_sum_simd.cpp
  PROPERTIES COMPILE_OPTIONS -frounding-math)
# These files are compiled one by one. Highway compiles its files once for each instruction set, and
# a reduction's arithmetic must not be inlined across the change of rounding mode around it.
get_target_property(compiled_alone strideguard_kernels SOURCES)
list(FILTER compiled_alone INCLUDE REGEX "simd|/host/(exact|block_pass)|tree/host")
set_source_files_properties(${compiled_alone} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(STRIDEGUARD_HAS_CUDA)
  target_sources(strideguard_kernels PRIVATE
    src/changes/gpu.cu
    src/convert/gpu.cu
    src/copy/gpu/copy.cu
    src/precision/sums/gpu.cu
    src/reduce/exact/gpu/exact.cu
    src/reduce/exact/gpu/exact_columns.cu
    src/reduce/exact/gpu/exact_few_rows.cu
    src/reduce/exact/gpu/exact_rows.cu
    src/reduce/exact/gpu/exact_short_rows.cu
    src/reduce/exact/gpu/exact_tiles.cu
    src/reduce/exact/gpu/exact_weighted_columns.cu
    src/reduce/tree/gpu.cu
    src/runtime/memory.cpp
    src/runtime/preload.cpp
    src/runtime/runtime.cpp)
  # Device code shares the host's constexpr index and rounding arithmetic.
  target_compile_options(strideguard_kernels PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  # The static runtime opens the driver on first use, so programs start without one.
  target_link_libraries(strideguard_kernels PUBLIC CUDA::cudart_static)
  set_target_properties(strideguard_kernels PROPERTIES CUDA_SEPARABLE_COMPILATION OFF)
else()
  target_sources(strideguard_kernels PRIVATE src/runtime/no_cuda.cpp)
endif()

# The linker takes a whole batch or none of it. With these batches, a program that only launches
# links the kernels that repair, and none of those that reduce.
set_target_properties(strideguard_kernels PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources strideguard_kernels SOURCES)
list(FILTER sources EXCLUDE REGEX "preload")  # It refers to every kernel.
foreach(source IN LISTS sources)
  set(batch repair)
  if(source MATCHES "^src/(reduce|precision/sums|precision)/")
    string(MAKE_C_IDENTIFIER ${CMAKE_MATCH_1} batch)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${batch})
endforeach()
