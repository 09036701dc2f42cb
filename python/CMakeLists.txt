if(NOT STRIDEGUARD_TOOLS)
  message(FATAL_ERROR "STRIDEGUARD_PYTHON needs STRIDEGUARD_TOOLS, for the contract reader")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
if(NOT EXISTS "${nanobind_DIR}")
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

# DLPack's exchange API is in its header from 1.3 on. Debian's is older, and the apache-tvm-ffi
# package has a recent one.
execute_process(OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(*u.find_spec('tvm_ffi').submodule_search_locations)")
find_path(DLPACK_1_INCLUDE_DIR dlpack/dlpack.h PATHS ${tvm_ffi}/include NO_DEFAULT_PATH)
if(NOT EXISTS ${DLPACK_1_INCLUDE_DIR}/dlpack/dlpack.h)
  message(FATAL_ERROR "The Python package needs DLPack 1.3 or later: pip install apache-tvm-ffi, "
                      "or set DLPACK_1_INCLUDE_DIR")
endif()

# STABLE_ABI takes effect in a wheel for Python 3.12 or later.
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN strideguard
  src/arguments.cpp
  src/backend.cpp
  src/caller.cpp src/code.cpp
  src/contracts.cpp
  src/dlpack.cpp
  src/function/call_plan.cpp
  src/function/fresh.cpp
  src/function/guarded_function.cpp
  src/function/hand_back.cpp
  src/function/quick_copies.cpp
  src/function/quick_plan.cpp
  src/guarded_call.cpp
  src/interpreter.cpp
  src/libtorch.cpp
  src/module.cpp
  src/operations.cpp
  src/originals.cpp
  src/policy.cpp
  src/signature.cpp
  src/site.cpp
  src/testing.cpp
  src/torch.cpp
  src/torch_operations.cpp
  src/triton/call_key.cpp
  src/triton/direct_launch.cpp
  src/triton/layers.cpp
  src/triton/plain_launch.cpp
  src/views.cpp
  src/watch/driver.cpp
  src/watch/extension_call.cpp
  src/watch/extension_function.cpp
  src/watch/hooks.cpp
  src/watch/imports.cpp
  src/watch/journal.cpp
  src/watch/observer.cpp
  src/watch/operators.cpp
  src/watch/passed_launches.cpp
  src/watch/profile.cpp
  src/watch/seen_launch.cpp
  src/watch/watch.cpp)
strideguard_set_defaults(_core)
target_include_directories(_core SYSTEM PRIVATE ${DLPACK_1_INCLUDE_DIR})
set(cuda_version 0)
set(llvm_version "")
if(STRIDEGUARD_HAS_CUDA)
  math(EXPR cuda_version "${CUDAToolkit_VERSION_MAJOR} * 1000 + ${CUDAToolkit_VERSION_MINOR} * 10")
endif()
if(STRIDEGUARD_HAS_LLVM)
  set(llvm_version ${LLVM_PACKAGE_VERSION})
endif()
target_compile_definitions(_core PRIVATE STRIDEGUARD_VERSION="${PROJECT_VERSION}"
  STRIDEGUARD_CUDA_VERSION=${cuda_version} STRIDEGUARD_LLVM_VERSION="${llvm_version}")
target_link_libraries(_core PRIVATE strideguard::foreign strideguard::matchers strideguard::formats
  strideguard::ir nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# An extension that links the launcher finds this module by that name: see detail/interpreter.hpp.
target_link_options(_core PRIVATE LINKER:-soname,libstrideguard_python.so)

nanobind_add_module(_dump_writer STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN strideguard src/dump_writer.cpp)
strideguard_set_defaults(_dump_writer)
target_link_libraries(_dump_writer PRIVATE strideguard::formats strideguard::launcher)
add_dependencies(_core _dump_writer)

foreach(module IN ITEMS _core _dump_writer)
  target_link_options(${module} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
endforeach()

set(package ${CMAKE_CURRENT_BINARY_DIR}/strideguard)
set_target_properties(_core _dump_writer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
# The type stub is written from the bindings, so that it cannot differ from them.
nanobind_add_stub(_core_stub MODULE _core OUTPUT ${package}/_core.pyi
  PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)

if(SKBUILD)
  install(TARGETS _core _dump_writer DESTINATION .)
  install(FILES ${package}/_core.pyi DESTINATION .)
  # stride-audit itself stays in the package, since it finds its libraries by a relative path.
  install(FILES _strideguard_audit.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  if(STRIDEGUARD_LICENSES)  # Those of the libraries that a release has inside it.
    install(DIRECTORY ${STRIDEGUARD_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
  endif()
  return()
endif()

# With links to the sources beside it, build/python is a folder for PYTHONPATH.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/strideguard strideguard/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/strideguard/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
