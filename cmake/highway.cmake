# Sets HIGHWAY_INCLUDE_DIR, to the system's Highway or else to a download. Only the headers are used,
# so Highway's own project is never added, and programs need no library of it.
function(strideguard_is_highway_1 result folder)
  file(STRINGS ${folder}/hwy/highway.h in_highway_h REGEX "^#define HWY_MAJOR 1")
  file(STRINGS ${folder}/hwy/base.h in_base_h REGEX "^#define HWY_MAJOR 1")
  if(NOT in_highway_h AND NOT in_base_h)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h VALIDATOR strideguard_is_highway_1)

if(NOT HIGHWAY_INCLUDE_DIR)
  set(STRIDEGUARD_HIGHWAY_URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
    CACHE STRING "Where Highway 1.2.0's source archive is, if the system has no Highway")
  message(STATUS "strideguard: no Highway 1.x is installed; using ${STRIDEGUARD_HIGHWAY_URL}")
  include(FetchContent)
  FetchContent_Declare(strideguard_highway
    URL ${STRIDEGUARD_HIGHWAY_URL}
    URL_HASH SHA256=7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
    SOURCE_SUBDIR hwy)  # That folder has no CMakeLists.txt.
  FetchContent_MakeAvailable(strideguard_highway)
  set(HIGHWAY_INCLUDE_DIR ${strideguard_highway_SOURCE_DIR})
endif()
