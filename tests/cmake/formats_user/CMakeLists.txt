cmake_minimum_required(VERSION 3.25)
project(formats_user LANGUAGES CXX)

find_package(strideguard REQUIRED COMPONENTS formats)
add_executable(formats_user main.cpp)
target_link_libraries(formats_user PRIVATE strideguard::formats)

find_package(strideguard REQUIRED COMPONENTS dumper)
add_executable(dumper_user dumper.cpp)
target_link_libraries(dumper_user PRIVATE strideguard::dumper)
