# Other CMake projects that use strideguard, each configured and built by a test.

set(inherited -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
foreach(variable IN ITEMS CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LAUNCHER)
  list(APPEND inherited -D${variable}=${${variable}})
endforeach()
if(STRIDEGUARD_HAS_CUDA)
  list(JOIN CMAKE_CUDA_ARCHITECTURES "$<SEMICOLON>" architectures)
  list(APPEND inherited
    -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -DCMAKE_CUDA_ARCHITECTURES=${architectures})
endif()

# Builds a project in `binary_dir`, as the fixture of that name. The rest are its options.
function(add_project_test name source_dir binary_dir)
  add_test(NAME ${name}
    COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${source_dir} ${CMAKE_CURRENT_BINARY_DIR}/${binary_dir}
            --build-generator ${CMAKE_GENERATOR} --build-noclean --build-options ${inherited} ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_SETUP ${binary_dir} COST 100)
endfunction()

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME Package.Installs
  COMMAND sh -c "rm -rf \"$1\" && \"$0\" --install \"$2\" --prefix \"$1\"" ${CMAKE_COMMAND} ${prefix} ${PROJECT_BINARY_DIR})
set_tests_properties(Package.Installs PROPERTIES FIXTURES_SETUP installed)

add_project_test(Package.IsFoundByAnotherProject ${PROJECT_SOURCE_DIR}/examples/package package
  -DCMAKE_PREFIX_PATH=${prefix} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}")
set_tests_properties(Package.IsFoundByAnotherProject PROPERTIES FIXTURES_REQUIRED installed)

add_test(NAME Package.Launches/host COMMAND ${CMAKE_CURRENT_BINARY_DIR}/package/scale_on_host)
set_tests_properties(Package.Launches/host PROPERTIES FIXTURES_REQUIRED package)
if(STRIDEGUARD_HAS_CUDA)
  add_test(NAME Package.Launches/gpu COMMAND ${CMAKE_CURRENT_BINARY_DIR}/package/rms_norm)
  set_tests_properties(Package.Launches/gpu PROPERTIES FIXTURES_REQUIRED package SKIP_RETURN_CODE 77)
endif()

set(STRIDEGUARD_TORCH_PYTHON "" CACHE FILEPATH "A Python whose PyTorch was built for CUDA")
if(STRIDEGUARD_HAS_CUDA AND STRIDEGUARD_TORCH_PYTHON)
  set(example ${PROJECT_SOURCE_DIR}/examples/torch_extension)
  add_project_test(TorchExtension.Builds ${example} extension
    -DCMAKE_PREFIX_PATH=${prefix} -DPython3_EXECUTABLE=${STRIDEGUARD_TORCH_PYTHON})
  set_tests_properties(TorchExtension.Builds PROPERTIES FIXTURES_REQUIRED installed)
  add_test(NAME TorchExtension.AgreesWithPyTorch/gpu
    COMMAND ${STRIDEGUARD_TORCH_PYTHON} -B ${example}/use.py ${CMAKE_CURRENT_BINARY_DIR}/extension/libguarded.so)
  set_tests_properties(TorchExtension.AgreesWithPyTorch/gpu PROPERTIES
    FIXTURES_REQUIRED extension SKIP_RETURN_CODE 77)
else()
  strideguard_skip_test(TorchExtension "STRIDEGUARD_TORCH_PYTHON is not set")
endif()

if(STRIDEGUARD_TOOLS)
  add_project_test(Package.HasTheFormatsComponent ${CMAKE_CURRENT_SOURCE_DIR}/formats_user formats_user
    -DCMAKE_PREFIX_PATH=${prefix} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}" --test-command formats_user)
  set_tests_properties(Package.HasTheFormatsComponent PROPERTIES FIXTURES_REQUIRED installed)
endif()

if(STRIDEGUARD_HAS_LLVM AND STRIDEGUARD_HAS_CUDA)
  add_project_test(Package.InfersAContract ${CMAKE_CURRENT_SOURCE_DIR}/inferred_contract inferred_contract
    -DCMAKE_PREFIX_PATH=${prefix} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}" --test-command launch_by_contract)
  add_project_test(Package.HasTheInferenceComponent ${PROJECT_SOURCE_DIR}/examples/engine engine
    -DCMAKE_PREFIX_PATH=${prefix} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}")
  set_tests_properties(Package.InfersAContract Package.HasTheInferenceComponent PROPERTIES FIXTURES_REQUIRED installed)
  add_test(NAME Package.JudgesTheEngine/gpu COMMAND ${CMAKE_CURRENT_BINARY_DIR}/engine/engine)
  set_tests_properties(Package.JudgesTheEngine/gpu PROPERTIES FIXTURES_REQUIRED engine SKIP_RETURN_CODE 77)
endif()

# A parent that fetches strideguard, on a machine that seems to have neither spdlog nor Highway. Two
# folders stand in for its downloads. It must install its own program, and nothing of ours.
set(highway ${CMAKE_CURRENT_BINARY_DIR}/highway)
file(MAKE_DIRECTORY ${highway})
file(CREATE_LINK ${HIGHWAY_INCLUDE_DIR}/hwy ${highway}/hwy SYMBOLIC)
add_project_test(FetchContent.Builds ${PROJECT_SOURCE_DIR}/examples/fetch_content fetched
  -DFETCHCONTENT_SOURCE_DIR_STRIDEGUARD=${PROJECT_SOURCE_DIR} -DREPOSITORY=unused
  -DFETCHCONTENT_SOURCE_DIR_STRIDEGUARD_HIGHWAY=${highway}
  -DCMAKE_FIND_ROOT_PATH=${CMAKE_CURRENT_BINARY_DIR}/nothing
  -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY
  -DSTRIDEGUARD_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 --test-command scale_on_host)
add_test(NAME FetchContent.InstallsOnlyTheParent
  COMMAND sh -c [["$0" --install fetched --prefix fetched/prefix &&
                  test "$(cat fetched/install_manifest.txt)" -ef fetched/prefix/bin/scale_on_host]] ${CMAKE_COMMAND})
set_tests_properties(FetchContent.InstallsOnlyTheParent PROPERTIES FIXTURES_REQUIRED fetched)

# The same program twice: built here, and by a parent project that asks for every unsafe optimisation.
# The parent compiles the GPU's kernels only where their results can be compared.
execute_process(COMMAND nvidia-smi --list-gpus RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
set(with_gpu_kernels OFF)
if(NOT no_gpu)
  set(with_gpu_kernels ${STRIDEGUARD_HAS_CUDA})
endif()
strideguard_add_executable(print_reductions
  SOURCES fast_math_parent/print_reductions.cpp
  LIBRARIES strideguard::kernels)
add_project_test(FastMathParent.Builds ${CMAKE_CURRENT_SOURCE_DIR}/fast_math_parent fast_math_parent
  -DSTRIDEGUARD_CUDA=${with_gpu_kernels})
foreach(backend IN ITEMS host gpu)
  add_test(NAME FastMathParent.ChangesNoBit/${backend}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/same_output.sh $<TARGET_FILE:print_reductions>
            ${CMAKE_CURRENT_BINARY_DIR}/fast_math_parent/print_reductions ${backend})
  set_tests_properties(FastMathParent.ChangesNoBit/${backend} PROPERTIES
    FIXTURES_REQUIRED fast_math_parent SKIP_RETURN_CODE 77)
endforeach()

# A parent's -march moves Highway's baseline, and this machine's processor shows only one case.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(processor IN ITEMS x86-64-v2 x86-64-v3 x86-64-v4 icelake-server sapphirerapids)
    add_test(NAME HostKernels.CompileFor/${processor}
      COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -march=${processor}
              "-I$<JOIN:$<TARGET_PROPERTY:strideguard_kernels,INCLUDE_DIRECTORIES>,;-I>"
              copy/host/simd.cpp reduce/exact/host/compensated_sum_simd.cpp reduce/exact/host/plain_sum_simd.cpp
              reduce/exact/host/gather_simd.cpp reduce/exact/host/settle_simd.cpp
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/kernels/src
      COMMAND_EXPAND_LISTS)
  endforeach()
endif()

if(STRIDEGUARD_HAS_CUDA)
  add_project_test(WithoutCuda.BuildsAndRunsTheDemo ${PROJECT_SOURCE_DIR} without_cuda
    -DCMAKE_CUDA_COMPILER=NOTFOUND -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 -DSTRIDEGUARD_TOOLS=OFF -DSTRIDEGUARD_EXAMPLES=ON
    --test-command bin/strideguard-demo)
endif()
