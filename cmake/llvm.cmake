# Sets STRIDEGUARD_HAS_LLVM. Without it the tools still build, and say that they cannot read IR.
set(STRIDEGUARD_HAS_LLVM OFF)
if(STRIDEGUARD_LLVM)
  enable_language(C)  # LLVM's package compiles C to look for its own dependencies.
  find_package(LLVM 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/llvm)
  # Debian's llvm-22-dev links zstd, and does not depend on it.
  if(LLVM_FOUND AND (zstd_FOUND OR NOT LLVM_ENABLE_ZSTD))
    set(STRIDEGUARD_HAS_LLVM ON)
  else()
    message(WARNING "No contract can be inferred without LLVM 22 (Debian: llvm-22-dev and "
                    "libzstd-dev). Set LLVM_DIR, or STRIDEGUARD_LLVM=OFF to do without.")
  endif()
endif()
