set(pytest ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider)
set(path PYTHONPATH=${PROJECT_BINARY_DIR}/python)

# With no GPU, this run has interpreted kernels.
add_test(NAME Python.Pytest
  COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}
    --ignore-glob ${CMAKE_CURRENT_SOURCE_DIR}/test_watch*.py)
set_tests_properties(Python.Pytest PROPERTIES ENVIRONMENT "${path};CXX=${CMAKE_CXX_COMPILER}" COST 300)

# This one compiles them, and takes Triton's real launch path through a stand-in driver.
set(launching decisions descriptors differential function_aliases function_arrays function_guard
  function_state guard handles inference lost_writes opaque_dtypes origins policy reader
  size_ranges strides verdicts writes)
list(TRANSFORM launching REPLACE .+ ${CMAKE_CURRENT_SOURCE_DIR}/test_\\0.py)
add_test(NAME Python.CompiledKernels COMMAND ${pytest} ${launching})
set_tests_properties(Python.CompiledKernels PROPERTIES ENVIRONMENT "${path};TRITON_INTERPRET=0" COST 200)

# These hold a direct launch to Triton's own, with the newest Triton and with the oldest. The oldest
# gets a folder of its own, which hides the other.
set(direct ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_direct_launch.py)
set(compiling TRITON_INTERPRET=0 CXX=${CMAKE_CXX_COMPILER})
add_test(NAME Python.DirectLaunch COMMAND ${direct})
set_tests_properties(Python.DirectLaunch PROPERTIES ENVIRONMENT "${path};${compiling}" COST 100)

file(STRINGS ${PROJECT_SOURCE_DIR}/requirements/oldest.txt oldest_triton REGEX ^triton==)
string(MAKE_C_IDENTIFIER ${oldest_triton} oldest_folder)
set(oldest_folder ${CMAKE_CURRENT_BINARY_DIR}/${oldest_folder})
set(install_once [[test -d "$1/triton" || "$0" -m pip install -q --no-deps --target "$1" "$2"]])
add_test(NAME Python.InstallOldestTriton
  COMMAND sh -c ${install_once} ${Python_EXECUTABLE} ${oldest_folder} ${oldest_triton})
set_tests_properties(Python.InstallOldestTriton PROPERTIES FIXTURES_SETUP oldest_triton)
add_test(NAME Python.DirectLaunchOnOldestTriton COMMAND ${direct})
set_tests_properties(Python.DirectLaunchOnOldestTriton PROPERTIES
  ENVIRONMENT "${path}:${oldest_folder};${compiling}" FIXTURES_REQUIRED oldest_triton COST 100)

# These run whole programs under python -m strideguard, and build an extension for them.
add_library(linked_launcher SHARED watched/extension/linked_launcher.cpp)
strideguard_set_defaults(linked_launcher)
target_link_libraries(linked_launcher PRIVATE strideguard::launcher)
set(watching watch watch_extensions watch_report watch_shortcuts watch_ways)
list(TRANSFORM watching REPLACE .+ ${CMAKE_CURRENT_SOURCE_DIR}/test_\\0.py)
add_test(NAME Python.WholePrograms COMMAND ${pytest} ${watching})
set_tests_properties(Python.WholePrograms PROPERTIES COST 300 ENVIRONMENT
  "${path};CXX=${CMAKE_CXX_COMPILER};CUDACXX=${CMAKE_CUDA_COMPILER};LINKED_LAUNCHER=$<TARGET_FILE:linked_launcher>")

# These repeat the calls of such programs.
add_test(NAME Python.Modes COMMAND ${pytest}
  ${CMAKE_CURRENT_SOURCE_DIR}/test_watch_provoke.py ${CMAKE_CURRENT_SOURCE_DIR}/test_watch_verify.py)
set_tests_properties(Python.Modes PROPERTIES COST 250 ENVIRONMENT
  "${path};CXX=${CMAKE_CXX_COMPILER};CUDACXX=${CMAKE_CUDA_COMPILER};STRIDE_AUDIT=$<TARGET_FILE:stride-audit>")

add_test(NAME Python.Wheel COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/package)
set_tests_properties(Python.Wheel PROPERTIES TIMEOUT 3000 COST 150
  ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}")
