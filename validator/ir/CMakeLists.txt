# The judge: verdicts on launches, from a kernel's summary. It sees no header of LLVM's.
strideguard_add_private_library(judge
  src/checks/elementwise.cpp
  src/checks/indices.cpp
  src/checks/layout.cpp
  src/checks/layout_text.cpp
  src/checks/narrow_index.cpp
  src/checks/out_of_view.cpp
  src/checks/races.cpp
  src/checks/rows.cpp
  src/checks/unit_axis.cpp
  src/draft_contract.cpp
  src/findings.cpp
  src/judge.cpp
  src/prove/affine.cpp
  src/prove/conditions.cpp
  src/prove/delinearize.cpp
  src/prove/follow.cpp
  src/prove/inequalities.cpp
  src/prove/launch_context.cpp
  src/prove/linearize.cpp
  src/prove/path_condition.cpp
  src/prove/shares.cpp
  src/prove/sizes.cpp
  src/repair/obstacles.cpp
  src/repair/walks.cpp
  src/sizes/largest_launch.cpp
  src/sizes/size_range.cpp
  src/summary/expression.cpp
  src/summary/parameters.cpp
  src/witness/contents.cpp
  src/witness/evaluate.cpp
  src/witness/ranges.cpp
  src/witness/search.cpp)
target_include_directories(strideguard_judge PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(strideguard_judge PUBLIC strideguard::validator)

# The reader: summaries from IR and from PTX.
strideguard_add_private_library(ir
  src/read/binary/find.cpp
  src/read/binary/index.cpp
  src/read/ptx/module.cpp
  src/read/ptx/opcodes.cpp
  src/read/ptx/syntax.cpp)
target_link_libraries(strideguard_ir PRIVATE zstd lz4)
target_include_directories(strideguard_ir PRIVATE src)
target_link_libraries(strideguard_ir PUBLIC strideguard::judge)

if(NOT STRIDEGUARD_HAS_LLVM)
  target_sources(strideguard_ir PRIVATE src/read/llvm/absent.cpp)
  return()
endif()

target_sources(strideguard_ir PRIVATE
  src/read/llvm/accesses.cpp
  src/read/llvm/branches.cpp
  src/read/llvm/canonical.cpp
  src/read/llvm/clusters.cpp
  src/read/llvm/dependences.cpp
  src/read/llvm/descriptors.cpp
  src/read/llvm/divisions.cpp
  src/read/llvm/exchanges.cpp
  src/read/llvm/fields.cpp
  src/read/llvm/inline_ptx.cpp
  src/read/llvm/linearity.cpp
  src/read/llvm/loads.cpp
  src/read/llvm/loops.cpp
  src/read/llvm/memory.cpp
  src/read/llvm/moves.cpp
  src/read/llvm/names.cpp
  src/read/llvm/pointers.cpp
  src/read/llvm/ptx_accesses.cpp
  src/read/llvm/ptx_arithmetic.cpp
  src/read/llvm/ptx_frame.cpp
  src/read/llvm/ptx_instructions.cpp
  src/read/llvm/ptx_kernel.cpp
  src/read/llvm/ptx_operands.cpp
  src/read/llvm/ptx_registers.cpp
  src/read/llvm/routes.cpp
  src/read/llvm/shared_memory.cpp
  src/read/llvm/summarize.cpp
  src/read/llvm/text.cpp
  src/read/llvm/thread_tables.cpp
  src/read/llvm/threads.cpp
  src/read/llvm/tiles.cpp
  src/read/llvm/touches.cpp
  src/read/llvm/unifier.cpp
  src/read/llvm/values.cpp)
# Under ASan, LLVM's headers would poison memory that its libraries go on to use.
target_compile_options(strideguard_ir PRIVATE -fno-sanitize=address)
target_include_directories(strideguard_ir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Statically, since Triton brings another LLVM into the process. Little of it is reached.
target_link_libraries(strideguard_ir PRIVATE LLVMAnalysis LLVMAsmParser LLVMCore LLVMDemangle LLVMTransformUtils)
target_link_options(strideguard_ir INTERFACE LINKER:--gc-sections LINKER:--as-needed)
