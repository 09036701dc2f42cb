set(pytest ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider)
set(path PYTHONPATH=${PROJECT_BINARY_DIR}/python)

# With no GPU, this run has interpreted kernels. test_watch.py chooses for each of its programs.
add_test(NAME Python.Pytest
  COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${CMAKE_CURRENT_SOURCE_DIR}/test_watch.py)
set_tests_properties(Python.Pytest PROPERTIES ENVIRONMENT ${path} COST 300)

# This one compiles them, and takes Triton's real launch path through a stand-in driver.
set(launching decisions descriptors differential guard handles inference origins policy reader strides verdicts watch writes)
list(TRANSFORM launching REPLACE .+ ${CMAKE_CURRENT_SOURCE_DIR}/test_\\0.py)
add_test(NAME Python.CompiledKernels COMMAND ${pytest} ${launching})
set_tests_properties(Python.CompiledKernels PROPERTIES ENVIRONMENT "${path};TRITON_INTERPRET=0" COST 200)

add_test(NAME Python.Wheel COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/package)
set_tests_properties(Python.Wheel PROPERTIES TIMEOUT 3000 COST 150
  ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}")
