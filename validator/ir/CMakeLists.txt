# The tools and the Python package link it. It is not installed, so that nothing else needs LLVM.
add_library(strideguard_ir STATIC
  src/checks/axis_overrun.cpp
  src/checks/elementwise.cpp
  src/checks/out_of_view.cpp
  src/checks/races.cpp
  src/checks/stride_mismatch.cpp
  src/draft_contract.cpp
  src/findings.cpp
  src/judge.cpp
  src/launch_contract.cpp
  src/prove/affine.cpp
  src/prove/conditions.cpp
  src/prove/delinearize.cpp
  src/prove/inequalities.cpp
  src/prove/launch_context.cpp
  src/prove/linearize.cpp
  src/prove/path_condition.cpp
  src/read/inline_ptx.cpp
  src/summary/expression.cpp
  src/summary/parameters.cpp
  src/witness/evaluate.cpp
  src/witness/search.cpp)
add_library(strideguard::ir ALIAS strideguard_ir)
strideguard_set_defaults(strideguard_ir)
set_target_properties(strideguard_ir PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(strideguard_ir PUBLIC include PRIVATE src)
target_link_libraries(strideguard_ir PUBLIC strideguard::validator)

if(NOT STRIDEGUARD_HAS_LLVM)
  target_sources(strideguard_ir PRIVATE src/read/llvm/absent.cpp)
  return()
endif()

set(readers
  src/read/llvm/accesses.cpp
  src/read/llvm/branches.cpp
  src/read/llvm/dependences.cpp
  src/read/llvm/loops.cpp
  src/read/llvm/memory.cpp
  src/read/llvm/summarize.cpp
  src/read/llvm/values.cpp)
target_sources(strideguard_ir PRIVATE ${readers} src/read/llvm/text.cpp)
# Under ASan, LLVM's headers would poison memory that its libraries go on to use.
set_source_files_properties(${readers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
target_include_directories(strideguard_ir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Statically, since Triton brings another LLVM into the process. Little of it is reached.
target_link_libraries(strideguard_ir PRIVATE LLVMAnalysis LLVMAsmParser LLVMCore LLVMDemangle)
target_link_options(strideguard_ir INTERFACE LINKER:--gc-sections LINKER:--as-needed)
