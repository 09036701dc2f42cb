# Sets STRIDEGUARD_HAS_CUDA, and enables the language when a toolkit is there.
set(STRIDEGUARD_HAS_CUDA OFF)
set(strideguard_oldest_cuda 12.6)
if(STRIDEGUARD_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()

if(STRIDEGUARD_CUDA AND CMAKE_CUDA_COMPILER)
  set(has_chosen_architectures ON)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(has_chosen_architectures OFF)
    set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real)
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS ${strideguard_oldest_cuda})
    message(FATAL_ERROR "strideguard needs CUDA ${strideguard_oldest_cuda} or later, and "
      "${CMAKE_CUDA_COMPILER} is ${CMAKE_CUDA_COMPILER_VERSION}. -DSTRIDEGUARD_CUDA=OFF builds the "
      "host side alone.")
  endif()
  # The default is machine code from Turing to Blackwell, which nvcc knows from 12.8 on. For a later
  # GPU, the driver compiles Turing's PTX.
  if(NOT has_chosen_architectures AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_standard.cmake)
  find_package(CUDAToolkit REQUIRED)
  set(STRIDEGUARD_HAS_CUDA ON)
  message(STATUS "strideguard: host and CUDA backends")
else()
  message(STATUS "strideguard: host backend only")
endif()
