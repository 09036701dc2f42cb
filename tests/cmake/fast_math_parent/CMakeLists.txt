cmake_minimum_required(VERSION 3.25)
project(fast_math_parent LANGUAGES CXX)

string(APPEND CMAKE_CXX_FLAGS " -march=native -ffp-contract=fast -flto")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Ofast;-ffast-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math;-Xcompiler=-ffast-math>")
add_link_options(-ffast-math)  # This also turns flush-to-zero on when the program starts.

add_subdirectory(../../.. strideguard EXCLUDE_FROM_ALL)
add_executable(print_reductions print_reductions.cpp)
target_link_libraries(print_reductions PRIVATE strideguard::kernels)
