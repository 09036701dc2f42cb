if(NOT STRIDEGUARD_HAS_LLVM OR NOT STRIDEGUARD_CLANG)
  strideguard_skip_test(Ir "no LLVM 22, or no clang")
  return()
endif()

add_subdirectory(oracle)
