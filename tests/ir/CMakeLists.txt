if(NOT STRIDEGUARD_HAS_LLVM OR NOT STRIDEGUARD_CLANG)
  strideguard_skip_test(Ir "no LLVM 22, or no clang")
  return()
endif()

# It leaves the IR of every kernel in kernels.ll.
strideguard_infer_contract(ir_test_kernels SOURCE kernels.cu KERNEL copy_rows OUTPUT kernels.json
  OPTIONS -nocudainc -nocudalib)
set(kernels_ir ${CMAKE_CURRENT_BINARY_DIR}/kernels.ll)

strideguard_add_test(ir_test
  SOURCES inference_test.cpp judge_test.cpp repair_test.cpp summary_test.cpp
    descriptors_test.cpp exchanges_test.cpp inline_ptx_test.cpp threads_test.cpp
  LIBRARIES strideguard::ir strideguard::formats)
add_dependencies(ir_test ir_test_kernels)
target_compile_definitions(ir_test PRIVATE STRIDEGUARD_KERNELS_IR="${kernels_ir}")

add_test(NAME StrideAudit.Kernel COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/tools/test_kernel.py)
set_tests_properties(StrideAudit.Kernel PROPERTIES
  ENVIRONMENT "STRIDE_AUDIT=$<TARGET_FILE:stride-audit>;KERNELS_IR=${kernels_ir}")

add_subdirectory(oracle)
