# It uses nothing from the project, so that it cannot share a mistake with the judge.
add_library(ir_walker STATIC program.cpp ptx.cpp scalar.cpp walk.cpp)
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
    walk_test.cpp
  LIBRARIES strideguard::ir ir_walker)
target_compile_definitions(ir_oracle_test PRIVATE STRIDEGUARD_ORACLE_IR_DIR="${CMAKE_CURRENT_BINARY_DIR}")

function(strideguard_compile_oracle_kernels output)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${CMAKE_CURRENT_SOURCE_DIR}/../cuda_prelude.hpp
    COMMAND ${STRIDEGUARD_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_90 -nocudainc -nocudalib
            -Wno-unknown-cuda-version -O2 ${ARGN} -S -emit-llvm -o ${output} ${source})
  target_sources(ir_oracle_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${output})
endfunction()
strideguard_compile_oracle_kernels(unrolled.ll)
strideguard_compile_oracle_kernels(rolled.ll -fno-unroll-loops)
