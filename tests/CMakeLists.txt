find_package(GTest REQUIRED)
include(GoogleTest)

# One test program for each library; ctest lists its cases one by one.
function(strideguard_add_test target)
  strideguard_add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

find_package(nlohmann_json REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)

strideguard_add_test(validator_test
  SOURCES
    validator/dtype_test.cpp
    validator/layout_test.cpp
    validator/overlap_test.cpp
    validator/text_test.cpp
    validator/validate_test.cpp
    validator/view_test.cpp
  LIBRARIES strideguard::validator)

strideguard_add_test(kernels_test
  SOURCES
    kernels/copy_test.cpp
    kernels/indexer_test.cpp
    kernels/reduce_bound_test.cpp
    kernels/reduce_depth_test.cpp
    kernels/reduce_test.cpp
    kernels/rounding_test.cpp
  LIBRARIES strideguard::kernels nlohmann_json::nlohmann_json ${MPFR_LIBRARY})
target_include_directories(kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)

set(on_both_backends launcher/kernel_test.cu launcher/launch_test.cu launcher/repair_test.cu)
strideguard_cuda_or_cxx(${on_both_backends})
strideguard_add_test(launcher_test
  SOURCES ${on_both_backends} launcher/obstacles_test.cpp
          $<$<BOOL:${STRIDEGUARD_HAS_CUDA}>:launcher/cuda_test.cu>
  LIBRARIES strideguard::launcher)
target_include_directories(launcher_test PRIVATE ${PROJECT_SOURCE_DIR}/launcher/src)

strideguard_add_test(allocation_test
  SOURCES launcher/allocation_test.cpp
  LIBRARIES strideguard::launcher)

# The well-formed case is built, so that each of the others fails for its own reason.
add_library(misuse OBJECT launcher/misuse.cpp)
strideguard_set_defaults(misuse)
target_link_libraries(misuse PRIVATE strideguard::launcher)
set(misuse_number 0)
foreach(message IN ITEMS
    "a bare pointer has nothing to check"
    "pass one argument for each parameter"
    "would be truncated"
    "this parameter is not a tensor"
    "must be an integer")
  math(EXPR misuse_number "${misuse_number} + 1")
  add_test(NAME Misuse.FailsToCompile/${misuse_number}
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DMISUSE=${misuse_number}
            "-I$<JOIN:$<TARGET_PROPERTY:misuse,INCLUDE_DIRECTORIES>,;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/launcher/misuse.cpp
    COMMAND_EXPAND_LISTS)
  set_tests_properties(Misuse.FailsToCompile/${misuse_number} PROPERTIES
    PASS_REGULAR_EXPRESSION "error: static assertion failed[^\n]*${message}")
endforeach()

add_test(NAME Demo.ShowsWhatItClaims COMMAND strideguard-demo)

add_subdirectory(cmake)

if(STRIDEGUARD_TOOLS)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME StrideAudit.Pytest
    COMMAND Python3::Interpreter -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/tools)
  set_tests_properties(StrideAudit.Pytest PROPERTIES
    ENVIRONMENT STRIDE_AUDIT=$<TARGET_FILE:stride-audit>)
endif()
