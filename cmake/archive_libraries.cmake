# The libraries that read archives. They are found by hand: libzip's own CMake package fails on Debian
# unless its command-line tools are there. libarchive is linked statically where it can be, since its
# shared form loads an XML parser and ICU at each start. The libraries after it are those it calls.
if(NOT TARGET strideguard::archive_libraries)
  add_library(strideguard::archive_libraries INTERFACE IMPORTED)
  foreach(header zip archive libdeflate)
    find_path(STRIDEGUARD_${header}_INCLUDE_DIR ${header}.h REQUIRED)
    target_include_directories(strideguard::archive_libraries INTERFACE ${STRIDEGUARD_${header}_INCLUDE_DIR})
  endforeach()
  find_library(STRIDEGUARD_archive_LIBRARY NAMES libarchive.a archive REQUIRED)
  foreach(library zip archive deflate lzma bz2 zstd z)
    find_library(STRIDEGUARD_${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(strideguard::archive_libraries INTERFACE ${STRIDEGUARD_${library}_LIBRARY})
  endforeach()
endif()
