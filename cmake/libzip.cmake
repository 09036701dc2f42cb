# minizip installs no CMake package. Its static library, where there is one, makes stride-audit a
# single file that can be copied to the machine that has the dump.
if(NOT TARGET strideguard::minizip)
  find_package(ZLIB REQUIRED)
  find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
  find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
  add_library(strideguard::minizip UNKNOWN IMPORTED)
  set_target_properties(strideguard::minizip PROPERTIES
    IMPORTED_LOCATION ${MINIZIP_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${MINIZIP_INCLUDE_DIR}
    INTERFACE_LINK_LIBRARIES ZLIB::ZLIB)
endif()
