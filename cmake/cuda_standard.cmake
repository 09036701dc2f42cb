# Debian 12's CMake 3.25.1 does not know nvcc's flag for C++20, and silently compiles C++17.
# The installed package includes this too, so that a user's CUDA_STANDARD 20 is honoured.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
