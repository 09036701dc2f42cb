cmake_minimum_required(VERSION 3.25)
project(engine LANGUAGES CXX CUDA)

find_package(strideguard REQUIRED COMPONENTS inference)

# The architectures must keep their PTX, as they do without "-real". With -lineinfo, a refusal names
# the kernel's line.
add_executable(engine engine.cu)
set_target_properties(engine PROPERTIES CUDA_STANDARD 20)
target_compile_options(engine PRIVATE -lineinfo)
target_link_libraries(engine PRIVATE strideguard::inference)
