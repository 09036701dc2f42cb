# It uses nothing from the project, so that it cannot share a mistake with the judge.
add_library(ir_walker STATIC program.cpp ptx.cpp ptx_walk.cpp scalar.cpp walk.cpp)
strideguard_set_defaults(ir_walker)
target_include_directories(ir_walker SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ir_walker PRIVATE LLVM)

strideguard_add_test(ir_oracle_test
  SOURCES
    contradiction.cpp
    contradiction_test.cpp
    oracle_test.cpp
    random_kernel.cpp
    random_launch.cpp
    range_test.cpp
    walk_test.cpp
  LIBRARIES strideguard::ir ir_walker)
target_compile_definitions(ir_oracle_test PRIVATE STRIDEGUARD_ORACLE_IR_DIR="${CMAKE_CURRENT_BINARY_DIR}")

strideguard_compile_ir(ir_oracle_test unrolled.ll)
strideguard_compile_ir(ir_oracle_test rolled.ll -fno-unroll-loops)

if(NOT STRIDEGUARD_HAS_CUDA)
  strideguard_skip_test(NvccOracle "no CUDA Toolkit")
  return()
endif()
target_sources(ir_oracle_test PRIVATE nvcc_test.cpp)
list(JOIN architectures "," numbers)
target_compile_definitions(ir_oracle_test PRIVATE STRIDEGUARD_ORACLE_ARCHITECTURES=${numbers})
foreach(architecture IN LISTS architectures)
  strideguard_compile_cuda(ir_oracle_test kernels.cu kernels.${architecture}.ptx -ptx -arch=sm_${architecture})
endforeach()
