find_package(GTest REQUIRED)
include(GoogleTest)

# The libraries are tested as they ship. The tests themselves take longer to optimise than to run.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O1>)
string(REPLACE -O3 "" CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")

# One test program for each library; ctest lists its cases one by one.
function(strideguard_add_test target)
  strideguard_add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${target} PRIVATE STRIDEGUARD_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES ${discovery})
endfunction()

# For a test program whose library is not installed.
function(strideguard_skip_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

find_package(nlohmann_json REQUIRED)
find_program(STRIDEGUARD_CLANG NAMES clang++-22 clang++ DOC "The clang that compiles CUDA C++ to IR")
find_library(MPFR_LIBRARY mpfr REQUIRED)

strideguard_add_test(validator_test
  SOURCES
    validator/aliasing_test.cpp
    validator/conversion_test.cpp
    validator/dtype_test.cpp
    validator/layout_test.cpp
    validator/overlap_test.cpp
    validator/promotion_test.cpp
    validator/fast_check_test.cpp
    validator/shape_test.cpp
    validator/text_test.cpp
    validator/validate_test.cpp
    validator/view_test.cpp
  LIBRARIES strideguard::validator)
target_include_directories(validator_test PRIVATE ${PROJECT_SOURCE_DIR}/validator/src)

# Debian has DLPack 0.6, and the apache-tvm-ffi wheel has 1.x.
find_path(DLPACK_0_INCLUDE_DIR dlpack/dlpack.h)
set(DLPACK_1_INCLUDE_DIR "" CACHE PATH "Where dlpack/dlpack.h of version 1 or later is")
foreach(major IN ITEMS 0 1)
  if(DLPACK_${major}_INCLUDE_DIR)
    set(discovery TEST_SUFFIX /v${major})
    strideguard_add_test(dlpack_${major}_test SOURCES validator/dlpack_test.cpp LIBRARIES strideguard::validator)
    target_include_directories(dlpack_${major}_test SYSTEM PRIVATE ${DLPACK_${major}_INCLUDE_DIR})
    unset(discovery)
  else()
    strideguard_skip_test(Dlpack/v${major} "no DLPack ${major}.x")
  endif()
endforeach()

strideguard_add_test(kernels_test
  SOURCES
    kernels/accumulator_test.cpp
    kernels/allocator_test.cpp
    kernels/convert_boxes_test.cpp
    kernels/convert_test.cpp
    kernels/copy_changes_test.cpp
    kernels/copy_plan_test.cpp
    kernels/copy_test.cpp
    kernels/diagnostics_test.cpp
    kernels/exact_enclosure_test.cpp
    kernels/exact_long_test.cpp
    kernels/exact_plan_test.cpp
    kernels/exact_test.cpp
    kernels/host_copy_test.cpp
    kernels/host_exact_test.cpp
    kernels/indexer_test.cpp
    kernels/precision_test.cpp
    kernels/reduce_bound_test.cpp
    kernels/reduce_depth_test.cpp
    kernels/reduce_test.cpp
    kernels/rounding_test.cpp
    kernels/spans_test.cpp
  LIBRARIES strideguard::kernels nlohmann_json::nlohmann_json ${MPFR_LIBRARY})
target_include_directories(kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)

strideguard_add_test(matchers_test
  SOURCES
    matchers/accuracy_test.cpp
    matchers/ill_conditioned_test.cpp
    matchers/layout_variants_test.cpp
    matchers/matchers_test.cpp
  LIBRARIES strideguard::matchers ${MPFR_LIBRARY})

set(launch_tests
  launcher/kernel_test.cu
  launcher/launch_test.cu
  launcher/packed_test.cu
  launcher/random_contracts_test.cu
  launcher/repair_test.cu
  launcher/staging_test.cu)
if(STRIDEGUARD_HAS_CUDA)
  list(APPEND launch_tests launcher/cuda_process_test.cu launcher/cuda_test.cu)
endif()
if(STRIDEGUARD_UNITY)  # These are quick to compile but for their headers, so they make one batch.
  list(TRANSFORM launch_tests REPLACE .+ "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  string(JOIN "" batch ${launch_tests})
  set(launch_tests ${CMAKE_CURRENT_BINARY_DIR}/unity_launch_tests.cu)
  file(CONFIGURE OUTPUT ${launch_tests} CONTENT "${batch}")
endif()
strideguard_cuda_or_cxx(${launch_tests})
strideguard_add_test(launcher_test
  SOURCES
    ${launch_tests}
    launcher/config_rule_test.cpp
    launcher/decide_test.cpp
    launcher/module_test.cpp
    launcher/obstacles_test.cpp
    launcher/signature_test.cpp
  LIBRARIES strideguard::launcher nlohmann_json::nlohmann_json)
target_include_directories(launcher_test PRIVATE ${PROJECT_SOURCE_DIR}/launcher/src)

if(STRIDEGUARD_HAS_CUDA)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
  target_include_directories(kernels_test SYSTEM PRIVATE ${toolkit_headers}/cccl)

  target_compile_definitions(launcher_test PRIVATE STRIDEGUARD_MODULES_DIR="${CMAKE_CURRENT_BINARY_DIR}")
  set(module_source ${CMAKE_CURRENT_SOURCE_DIR}/launcher/fixtures/scale.cu)
  set(formats ptx fatbin cubin)
  set(architectures compute_75 sm_75 sm_90)
  foreach(format architecture IN ZIP_LISTS formats architectures)
    add_custom_command(OUTPUT scale.${format} DEPENDS ${module_source}
      COMMAND ${CMAKE_CUDA_COMPILER} --${format} -arch=${architecture} -o scale.${format} ${module_source})
    target_sources(launcher_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/scale.${format})
  endforeach()
endif()

# Machines that are not at hand: one whose driver is too old, and one whose GPU has no memory pools.
if(STRIDEGUARD_HAS_CUDA)
  add_library(old_driver SHARED kernels/old_driver.cpp)
  strideguard_set_defaults(old_driver)
  target_include_directories(old_driver SYSTEM PRIVATE ${toolkit_headers})
  set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY old_driver)
  strideguard_add_test(old_driver_test SOURCES kernels/old_driver_test.cpp LIBRARIES strideguard::kernels old_driver)
  target_link_options(old_driver_test PRIVATE LINKER:--no-as-needed)

  strideguard_add_test(no_pools_test SOURCES kernels/no_pools_test.cpp LIBRARIES strideguard::kernels)
  target_link_options(no_pools_test PRIVATE LINKER:--wrap=cudaDeviceGetAttribute,--wrap=cudaMemPoolCreate)
endif()

# Programs of their own, since they link libraries that the launcher does without.
find_package(spdlog REQUIRED)
strideguard_add_test(logger_test SOURCES launcher/logger_test.cpp LIBRARIES strideguard::launcher spdlog::spdlog)

find_path(TORCH_INCLUDE_DIR ATen/core/Tensor.h)
find_library(TORCH_CPU_LIBRARY torch_cpu)
find_library(TORCH_C10_LIBRARY c10)
if(TORCH_INCLUDE_DIR AND TORCH_CPU_LIBRARY AND TORCH_C10_LIBRARY)
  strideguard_add_test(torch_test SOURCES launcher/torch_test.cpp
    LIBRARIES strideguard::launcher ${TORCH_CPU_LIBRARY} ${TORCH_C10_LIBRARY})
  target_include_directories(torch_test SYSTEM PRIVATE ${TORCH_INCLUDE_DIR})
else()
  strideguard_skip_test(Torch "no libtorch")
endif()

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
    "must be an integer"
    "need a Kernel"
    "the fault is in argument 2"
    "NameEachFieldAfterTheBlock")
  math(EXPR misuse_number "${misuse_number} + 1")
  add_test(NAME Misuse.FailsToCompile/${misuse_number}
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DMISUSE=${misuse_number}
            "-I$<JOIN:$<TARGET_PROPERTY:misuse,INCLUDE_DIRECTORIES>,;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/launcher/misuse.cpp
    COMMAND_EXPAND_LISTS)
  set_tests_properties(Misuse.FailsToCompile/${misuse_number} PROPERTIES
    PASS_REGULAR_EXPRESSION "error: (static assertion failed|[^\n]*deleted)[^\n]*${message}")
endforeach()

add_test(NAME Demo.ShowsWhatItClaims COMMAND strideguard-demo)
foreach(failure IN LISTS strideguard_failures)
  add_test(NAME Example.${failure} COMMAND ${failure})
  set_tests_properties(Example.${failure} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(TARGET mpi_dot)
  add_test(NAME Example.mpi_dot
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/examples/mpi_dot_test.py
            ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} $<TARGET_FILE:mpi_dot>)
  # Open MPI would refuse root, and more ranks than cores.
  set_tests_properties(Example.mpi_dot PROPERTIES TIMEOUT 300 ENVIRONMENT
    "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")
else()
  strideguard_skip_test(Example.mpi_dot "no MPI")
endif()

add_subdirectory(cmake)

if(STRIDEGUARD_TOOLS)
  strideguard_cuda_or_cxx(dumper/dumper_test.cu)
  strideguard_add_test(dumper_test SOURCES dumper/dumper_test.cu LIBRARIES strideguard::dumper)
  strideguard_add_executable(write_views SOURCES dumper/write_views.cpp LIBRARIES strideguard::dumper)

  set(pytest Python3::Interpreter -B -m pytest -q -rs -p no:cacheprovider)
  add_test(NAME Dumper.Pytest COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/dumper)
  add_test(NAME StrideAudit.Pytest COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/tools)
  set_tests_properties(Dumper.Pytest StrideAudit.Pytest PROPERTIES
    ENVIRONMENT "STRIDE_AUDIT=$<TARGET_FILE:stride-audit>;WRITE_VIEWS=$<TARGET_FILE:write_views>")

  add_subdirectory(ir)
  add_subdirectory(inference)
  if(STRIDEGUARD_PYTHON)
    add_subdirectory(python)
    add_subdirectory(extensions)
  endif()

  # Always compiled, so that it stays current. `./dev fuzz` has clang link it with libFuzzer.
  add_library(fuzz_targets OBJECT fuzz/fuzz.cpp)
  strideguard_set_defaults(fuzz_targets)
  target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/formats/src)
  target_link_libraries(fuzz_targets PUBLIC strideguard_audit)
  add_library(fuzz_code_target OBJECT fuzz/kernel_code.cpp)
  strideguard_set_defaults(fuzz_code_target)
  target_link_libraries(fuzz_code_target PUBLIC strideguard::ir)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz_code)
    target_link_libraries(fuzz_code PRIVATE fuzz_code_target -fsanitize=fuzzer)
    add_executable(fuzz)
    target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
  endif()
endif()
