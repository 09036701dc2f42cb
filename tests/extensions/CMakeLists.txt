# PyTorch extensions, built with strideguard.cpp_extension. They need the package as a wheel lays
# it out, so the fixture puts links to the installed headers and libraries beside its modules.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
add_test(NAME Extensions.LayOutThePackage
  COMMAND sh -c [[rm -rf "$0" && mkdir -p "$0" && ln -s "$1"/* "$2"/* "$0"]]
          ${site}/strideguard ${PROJECT_BINARY_DIR}/python/strideguard ${PROJECT_BINARY_DIR}/tests/cmake/prefix)
set_tests_properties(Extensions.LayOutThePackage PROPERTIES
  FIXTURES_REQUIRED installed FIXTURES_SETUP laid_out)

set(environment PYTHONPATH=${site} CXX=${CMAKE_CXX_COMPILER})
if(STRIDEGUARD_HAS_CUDA)
  # conda's toolkit has a link to nvcc in a second folder, from which nvcc cannot find its parts.
  file(REAL_PATH ${CMAKE_CUDA_COMPILER} nvcc)
  cmake_path(SET toolkit NORMALIZE ${nvcc}/../..)
  list(APPEND environment CUDA_HOME=${toolkit})
endif()
add_test(NAME Extensions.Pytest
  COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(Extensions.Pytest PROPERTIES
  FIXTURES_REQUIRED laid_out ENVIRONMENT "${environment}" COST 250)
