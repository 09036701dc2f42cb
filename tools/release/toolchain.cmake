# The CMake toolchain of a release. STRIDEGUARD_RELEASE in the environment names the folder in which
# build.py has installed it.
set(tools $ENV{STRIDEGUARD_RELEASE}/toolchain)
set(CMAKE_C_COMPILER ${tools}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CUDA_COMPILER ${tools}/bin/nvcc CACHE FILEPATH "")
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})

# Nothing may come from the machine's own libraries, which need its own glibc.
set(CMAKE_FIND_ROOT_PATH ${tools} ${tools}/targets/x86_64-linux ${tools}/x86_64-conda-linux-gnu/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_CXX_FLAGS_INIT "-isystem ${tools}/include")
set(CMAKE_CUDA_FLAGS_INIT --compress-mode=size)
set(LLVM_DIR ${tools}/lib/cmake/llvm CACHE PATH "")

file(GLOB libstdcxx $ENV{STRIDEGUARD_RELEASE}/libstdcxx/lib/gcc/*/*)
foreach(kind IN ITEMS EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -L${libstdcxx} -L${tools}/lib")
endforeach()

set(STRIDEGUARD_PORTABLE ON CACHE BOOL "Name no folder of this machine in what is built")
