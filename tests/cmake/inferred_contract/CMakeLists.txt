cmake_minimum_required(VERSION 3.25)
project(inferred_contract LANGUAGES CXX)

find_package(strideguard REQUIRED COMPONENTS formats)
strideguard_infer_contract(contract SOURCE ../../ir/kernels.cu KERNEL copy_rows OUTPUT copy_rows.json
  ARGS x out "x.stride(-2)" "x.size(-1)" OPTIONS -rdc=true)

add_executable(launch_by_contract main.cpp)
add_dependencies(launch_by_contract contract)
target_link_libraries(launch_by_contract PRIVATE strideguard::formats strideguard::launcher)
