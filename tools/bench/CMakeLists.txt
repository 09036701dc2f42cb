strideguard_cuda_or_cxx(launch.cu)
strideguard_add_executable(strideguard-bench
  SOURCES accuracy.cpp host_reductions.cpp launch.cu main.cpp
  LIBRARIES strideguard::launcher strideguard::matchers)
if(STRIDEGUARD_HAS_CUDA)
  target_sources(strideguard-bench PRIVATE copies.cu reductions.cu)
  target_compile_definitions(strideguard-bench PRIVATE STRIDEGUARD_HAS_CUDA)
  # To force the plan of a GPU whose float64 is slow.
  target_sources(strideguard-bench PRIVATE float_pairs.cpp)
  target_include_directories(strideguard-bench PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)
  target_link_libraries(strideguard-bench PRIVATE CUDA::cublas)
endif()

if(STRIDEGUARD_HAS_CUDA AND TARGET strideguard::inference)
  strideguard_add_executable(strideguard-bench-inference SOURCES inference.cu LIBRARIES strideguard::inference)
  strideguard_keep_ptx(strideguard-bench-inference)
endif()
