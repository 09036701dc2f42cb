# A project of its own, which uses an installed strideguard:
#   cmake -S examples/package -B /tmp/example -DCMAKE_PREFIX_PATH=<prefix> && cmake --build /tmp/example
cmake_minimum_required(VERSION 3.25)
project(strideguard_example LANGUAGES CXX)

find_package(strideguard 0.2 REQUIRED)

add_executable(scale_on_host scale_on_host.cpp)
target_link_libraries(scale_on_host PRIVATE strideguard::launcher)

if(strideguard_HAS_CUDA)
  enable_language(CUDA)
  add_executable(rms_norm rms_norm.cu)
  set_target_properties(rms_norm PROPERTIES CUDA_STANDARD 20)
  target_link_libraries(rms_norm PRIVATE strideguard::launcher)
endif()
