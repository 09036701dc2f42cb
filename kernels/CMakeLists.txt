strideguard_add_library(kernels
  src/accumulator.cpp
  src/allocator.cpp
  src/buffer.cpp
  src/convert.cpp
  src/copy.cpp
  src/copy/matrices_plan.cpp
  src/copy/plan.cpp
  src/copy/tile_plan.cpp
  src/copy_plan.cpp
  src/diagnostics.cpp
  src/exact/plan.cpp
  src/host/box_copy.cpp
  src/host/convert.cpp
  src/host/copy.cpp
  src/host/copy_kernels.cpp
  src/host/copy_tiling.cpp
  src/host/dense_pass.cpp
  src/host/exact.cpp
  src/host/parallel.cpp
  src/host/reduce.cpp
  src/host/staged_copy.cpp
  src/host/tile_kernels.cpp
  src/host/tiling.cpp
  src/host/upward_kernels.cpp
  src/operands.cpp
  src/precision.cpp
  src/precision_text.cpp
  src/reduce.cpp
  src/reduce_plan.cpp
  src/reduction.cpp
  src/rounding_model.cpp
  src/typical_term.cpp)

find_package(Threads REQUIRED)
target_link_libraries(strideguard_kernels PUBLIC strideguard::validator Threads::Threads)
# Highway's headers alone, so that programs need no library of it.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
target_include_directories(strideguard_kernels SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
set_source_files_properties(src/host/upward_kernels.cpp PROPERTIES COMPILE_OPTIONS -frounding-math)

if(STRIDEGUARD_HAS_CUDA)
  target_sources(strideguard_kernels PRIVATE
    src/cuda/convert.cu
    src/cuda/copy.cu
    src/cuda/exact.cu
    src/cuda/exact_columns.cu
    src/cuda/exact_rows.cu
    src/cuda/exact_short_rows.cu
    src/cuda/memory.cpp
    src/cuda/preload.cpp
    src/cuda/reduce.cu
    src/cuda/runtime.cpp)
  # Device code shares the host's constexpr index and rounding arithmetic.
  target_compile_options(strideguard_kernels PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  # The static runtime opens the driver on first use, so programs start without one.
  target_link_libraries(strideguard_kernels PUBLIC CUDA::cudart_static)
  set_target_properties(strideguard_kernels PROPERTIES CUDA_SEPARABLE_COMPILATION OFF)
else()
  target_sources(strideguard_kernels PRIVATE src/cuda/absent.cpp)
endif()
