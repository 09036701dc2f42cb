# A project that fetches strideguard and builds it as a part of itself:
#   cmake -S examples/fetch_content -B /tmp/example -DREPOSITORY=<git URL> && cmake --build /tmp/example
cmake_minimum_required(VERSION 3.25)
project(fetches_strideguard LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(strideguard GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
FetchContent_MakeAvailable(strideguard)

add_executable(scale_on_host ../package/scale_on_host.cpp)
target_link_libraries(scale_on_host PRIVATE strideguard::launcher)
install(TARGETS scale_on_host)
