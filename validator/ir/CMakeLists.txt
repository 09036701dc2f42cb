# The tools and the Python package link it. It is not installed, so that nothing else needs LLVM.
add_library(strideguard_ir STATIC
  src/agreement.cpp
  src/axes.cpp
  src/conditions.cpp
  src/contracts.cpp
  src/elementwise.cpp
  src/expression.cpp
  src/facts.cpp
  src/faults.cpp
  src/findings.cpp
  src/form.cpp
  src/guard.cpp
  src/judge.cpp
  src/lowering.cpp
  src/parameters.cpp
  src/probe.cpp
  src/ptx.cpp
  src/races.cpp
  src/readings.cpp
  src/repair.cpp
  src/search.cpp
  src/trial.cpp)
add_library(strideguard::ir ALIAS strideguard_ir)
strideguard_set_defaults(strideguard_ir)
set_target_properties(strideguard_ir PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(strideguard_ir PUBLIC include PRIVATE src)
target_link_libraries(strideguard_ir PUBLIC strideguard::validator)

if(NOT STRIDEGUARD_HAS_LLVM)
  target_sources(strideguard_ir PRIVATE src/llvm/absent.cpp)
  return()
endif()

set(readers
  src/llvm/accesses.cpp
  src/llvm/branches.cpp
  src/llvm/dependences.cpp
  src/llvm/loops.cpp
  src/llvm/memory.cpp
  src/llvm/summarize.cpp
  src/llvm/values.cpp)
target_sources(strideguard_ir PRIVATE ${readers} src/llvm/text.cpp)
# Under ASan, LLVM's headers would poison memory that its libraries go on to use.
set_source_files_properties(${readers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
target_include_directories(strideguard_ir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Statically, since Triton brings another LLVM into the process. Little of it is reached.
target_link_libraries(strideguard_ir PRIVATE LLVMAnalysis LLVMAsmParser LLVMCore LLVMDemangle)
target_link_options(strideguard_ir INTERFACE LINKER:--gc-sections LINKER:--as-needed)
