# Sets STRIDEGUARD_HAS_LLVM. Without it the tools still build, and say that they cannot read IR.
set(STRIDEGUARD_HAS_LLVM OFF)
if(STRIDEGUARD_LLVM)
  enable_language(C)  # LLVM's package compiles C to look for its own dependencies.
  set(llvm_versions 22 21 20)
  if(LLVM_DIR)
    find_package(LLVM CONFIG QUIET)
  else()
    # LLVM's package accepts a request only for its own minor version, so each is asked for in turn.
    foreach(version IN LISTS llvm_versions)
      if(NOT LLVM_FOUND)
        find_package(LLVM ${version}.1 CONFIG QUIET HINTS /usr/lib/llvm-${version}/lib/cmake/llvm)
      endif()
    endforeach()
  endif()
  # Debian's llvm-22-dev links zstd, and does not depend on it.
  if(LLVM_FOUND AND LLVM_VERSION_MAJOR IN_LIST llvm_versions AND (zstd_FOUND OR NOT LLVM_ENABLE_ZSTD))
    set(STRIDEGUARD_HAS_LLVM ON)
  else()
    message(WARNING "No contract can be inferred without LLVM 20 to 22 (Debian: llvm-22-dev and "
                    "libzstd-dev). Set LLVM_DIR, or STRIDEGUARD_LLVM=OFF to do without.")
  endif()
endif()
