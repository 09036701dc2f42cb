# The extension of setup.py, built by CMake against an installed strideguard and this Python's PyTorch:
#   cmake -S examples/torch_extension -B /tmp/extension -DCMAKE_PREFIX_PATH=<prefix>
#   cmake --build /tmp/extension && python examples/torch_extension/use.py /tmp/extension/libguarded.so
cmake_minimum_required(VERSION 3.25)
project(guarded LANGUAGES CXX)

find_package(strideguard 0.1 REQUIRED)
enable_language(CUDA)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import torch; print(torch.__path__[0], end='')"
  OUTPUT_VARIABLE torch COMMAND_ERROR_IS_FATAL ANY)

add_library(guarded MODULE operator.cu register.cpp)
set_target_properties(guarded PROPERTIES CUDA_STANDARD 20)
target_include_directories(guarded SYSTEM PRIVATE ${torch}/include)
target_link_directories(guarded PRIVATE ${torch}/lib)
target_link_libraries(guarded PRIVATE strideguard::launcher c10 c10_cuda torch_cpu)
# Another extension in the process may have another version of strideguard.
set_target_properties(guarded PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
target_link_options(guarded PRIVATE LINKER:--exclude-libs,ALL)
