cmake_minimum_required(VERSION 3.25)
project(strideguard VERSION 0.1.0 LANGUAGES CXX)

option(STRIDEGUARD_CUDA "Build the CUDA backend if there is a CUDA Toolkit" ON)
option(STRIDEGUARD_TOOLS "Build the file formats and stride-audit" ${PROJECT_IS_TOP_LEVEL})
option(STRIDEGUARD_EXAMPLES "Build the examples" OFF)
option(STRIDEGUARD_TESTS "Build the tests" OFF)
option(STRIDEGUARD_BENCHMARKS "Build the benchmarks" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(GNUInstallDirs)
include(cmake/cuda.cmake)
include(cmake/targets.cmake)

add_subdirectory(validator)
add_subdirectory(kernels)

if(STRIDEGUARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
