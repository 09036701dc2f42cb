include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/strideguard)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/strideguard-config.cmake.in
  ${PROJECT_BINARY_DIR}/strideguard-config.cmake INSTALL_DESTINATION ${package_dir}
  PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/strideguard-config-version.cmake
  COMPATIBILITY SameMajorVersion)

install(EXPORT strideguard-targets NAMESPACE strideguard:: DESTINATION ${package_dir})
install(FILES
  ${PROJECT_BINARY_DIR}/strideguard-config.cmake
  ${PROJECT_BINARY_DIR}/strideguard-config-version.cmake
  ${CMAKE_CURRENT_LIST_DIR}/cuda_standard.cmake
  ${CMAKE_CURRENT_LIST_DIR}/infer_contract.cmake
  ${CMAKE_CURRENT_LIST_DIR}/archive_libraries.cmake
  DESTINATION ${package_dir})
if(STRIDEGUARD_TOOLS)
  install(EXPORT strideguard-formats-targets NAMESPACE strideguard:: DESTINATION ${package_dir})
endif()
if(STRIDEGUARD_HAS_LLVM AND NOT SKBUILD)
  install(EXPORT strideguard-inference-targets NAMESPACE strideguard:: DESTINATION ${package_dir})
endif()
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
