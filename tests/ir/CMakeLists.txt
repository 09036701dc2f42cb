if(NOT STRIDEGUARD_HAS_LLVM OR NOT STRIDEGUARD_CLANG)
  strideguard_skip_test(Ir "no LLVM, or no clang")
  return()
endif()

# Compiles this folder's kernels.cu to LLVM IR for a test. Further arguments are for clang.
function(strideguard_compile_ir target output)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda_prelude.hpp
    COMMAND ${STRIDEGUARD_CLANG} -x cuda -std=c++20 --cuda-device-only --cuda-gpu-arch=sm_90 -nocudainc
            -nocudalib -Wno-unknown-cuda-version -O2 ${ARGN} -S -emit-llvm -o ${output} ${source})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${output})
endfunction()

# Compiles a file with nvcc, for a test to read. Further arguments are for nvcc.
function(strideguard_compile_cuda target source output)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${output} DEPENDS ${source}
    COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 ${ARGN} -o ${output} ${source})
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${output} PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${output})
endfunction()

set(architectures 80 90)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 120)
endif()
set(kernels_ir ${CMAKE_CURRENT_BINARY_DIR}/kernels.ll)

strideguard_add_test(ir_test
  SOURCES inference_test.cpp judge_test.cpp repair_test.cpp replay_test.cpp size_range_test.cpp
    summary_test.cpp descriptors_test.cpp exchanges_test.cpp inline_ptx_test.cpp
    ptx_test.cpp threads_test.cpp
  LIBRARIES strideguard::ir strideguard::formats)
strideguard_compile_ir(ir_test kernels.ll -fno-unroll-loops -fno-discard-value-names -gline-tables-only)
target_compile_definitions(ir_test PRIVATE STRIDEGUARD_KERNELS_IR="${kernels_ir}")

# The same tests of verdicts and repairs, on what nvcc makes of the same kernels.
if(STRIDEGUARD_HAS_CUDA)
  foreach(architecture IN LISTS architectures)
    set(ptx kernels.${architecture}.ptx)
    strideguard_compile_cuda(ir_test kernels.cu ${ptx} -ptx -lineinfo -rdc=true -arch=sm_${architecture})
    add_test(NAME Ptx.Verdicts/${architecture} COMMAND ir_test --gtest_filter=Judge.*:Repair.*:Replay.*)
    set_tests_properties(Ptx.Verdicts/${architecture} PROPERTIES
      ENVIRONMENT KERNELS_PTX=${CMAKE_CURRENT_BINARY_DIR}/${ptx})
  endforeach()
  add_test(NAME StrideAudit.Binaries COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/tools/test_binaries.py)
  set_tests_properties(StrideAudit.Binaries PROPERTIES
    ENVIRONMENT "STRIDE_AUDIT=$<TARGET_FILE:stride-audit>;NVCC=${CMAKE_CUDA_COMPILER}")
endif()

add_test(NAME StrideAudit.Kernel COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/tools/test_kernel.py)
set_tests_properties(StrideAudit.Kernel PROPERTIES
  ENVIRONMENT "STRIDE_AUDIT=$<TARGET_FILE:stride-audit>;KERNELS_IR=${kernels_ir}")

add_subdirectory(oracle)
