# The language level and warnings of everything that this project compiles. Most of a file's compile
# time goes to the standard library's templates, so a target's files are compiled in batches.
function(strideguard_set_defaults target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_EXTENSIONS OFF CUDA_STANDARD 20 CXX_SCAN_FOR_MODULES OFF
    UNITY_BUILD ${STRIDEGUARD_UNITY} UNITY_BUILD_BATCH_SIZE 16)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion>
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL strideguard_compile_cuda_alone ${target})")
endfunction()

# CMake puts .cu files into batches from version 3.31 on. Ours take long enough to be compiled side by
# side, and their file-local names need not differ.
function(strideguard_compile_cuda_alone target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# strideguard::<name>, from include/ and the given sources, installed with the package.
# Static, so that a program's kernels and the launcher share one CUDA runtime.
function(strideguard_add_library name)
  set(target strideguard_${name})
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXPORT "")
  if(NOT arg_EXPORT)
    set(arg_EXPORT strideguard-targets)
  endif()
  add_library(${target} STATIC ${arg_UNPARSED_ARGUMENTS})
  add_library(strideguard::${name} ALIAS ${target})
  strideguard_set_defaults(${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  # These come after a parent project's flags, and so undo -ffast-math, -Ofast and their parts.
  # Link-time optimisation could inline our arithmetic into code built under other rules.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math -ffp-contract=off -fno-lto>
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-fast-math,-ffp-contract=off,-fno-lto>)
  if(STRIDEGUARD_INSTALL)
    install(TARGETS ${target} EXPORT ${arg_EXPORT})
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()

# strideguard::<name>, a part of strideguard::inference. It is installed without its headers.
function(strideguard_add_private_library name)
  add_library(strideguard_${name} STATIC ${ARGN})
  add_library(strideguard::${name} ALIAS strideguard_${name})
  strideguard_set_defaults(strideguard_${name})
  set_target_properties(strideguard_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  if(STRIDEGUARD_INSTALL AND STRIDEGUARD_HAS_LLVM AND NOT SKBUILD)
    install(TARGETS strideguard_${name} EXPORT strideguard-inference-targets)
  endif()
endfunction()

function(strideguard_add_executable target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${arg_SOURCES})
  strideguard_set_defaults(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
endfunction()

# For .cu files that keep their kernels under #ifdef __CUDACC__, and so build without a toolkit too.
function(strideguard_cuda_or_cxx)
  if(NOT STRIDEGUARD_HAS_CUDA)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

# Keeps the PTX of a program's kernels, which the architecture "native" would leave out.
function(strideguard_keep_ptx target)
  if(CMAKE_CUDA_ARCHITECTURES STREQUAL native)
    string(REPLACE -real "" architectures "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  endif()
endfunction()
