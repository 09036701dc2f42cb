# Sets STRIDEGUARD_HAS_CUDA, and enables the language when a toolkit is there.
set(STRIDEGUARD_HAS_CUDA OFF)
if(STRIDEGUARD_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()

if(STRIDEGUARD_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for Ampere, Ada and Hopper; the driver compiles the PTX for every other card.
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real)
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13.0)
    message(FATAL_ERROR "strideguard needs CUDA 13.0 or later, and ${CMAKE_CUDA_COMPILER} is "
      "${CMAKE_CUDA_COMPILER_VERSION}. -DSTRIDEGUARD_CUDA=OFF builds the host side alone.")
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_standard.cmake)
  find_package(CUDAToolkit REQUIRED)
  set(STRIDEGUARD_HAS_CUDA ON)
  message(STATUS "strideguard: host and CUDA backends")
else()
  message(STATUS "strideguard: host backend only")
endif()
