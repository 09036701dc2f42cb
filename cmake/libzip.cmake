# Found by hand: libzip's own CMake package fails on Debian unless its command-line tools are there.
if(NOT TARGET strideguard::libzip)
  find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
  find_library(LIBZIP_LIBRARY zip REQUIRED)
  add_library(strideguard::libzip UNKNOWN IMPORTED)
  set_target_properties(strideguard::libzip PROPERTIES
    IMPORTED_LOCATION ${LIBZIP_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${LIBZIP_INCLUDE_DIR})
endif()
