set(pytest ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider)
set(path PYTHONPATH=${PROJECT_BINARY_DIR}/python)

add_test(NAME Python.Pytest COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(Python.Pytest PROPERTIES ENVIRONMENT ${path})

# Without a GPU the run above has interpreted kernels. A compiled one's IR can be read there too.
add_test(NAME Python.CompiledKernels
  COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_writes.py ${CMAKE_CURRENT_SOURCE_DIR}/test_verdicts.py)
set_tests_properties(Python.CompiledKernels PROPERTIES ENVIRONMENT "${path};TRITON_INTERPRET=0")

add_test(NAME Python.Wheel COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/tests/package)
set_tests_properties(Python.Wheel PROPERTIES TIMEOUT 3000
  ENVIRONMENT CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
