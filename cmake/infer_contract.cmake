find_program(STRIDEGUARD_CLANG NAMES clang++-22 clang++ DOC "The clang that compiles CUDA C++ to IR")

# strideguard_infer_contract(<target> SOURCE <file.cu> OUTPUT <contract.json>
#                            [KERNEL <name>] [ARCHITECTURE <sm_90>] [OPTIONS <for clang>...])
#
# Adds a target that writes a kernel's contract, and its IR beside that with the suffix .ll. It is
# clang and stride-audit that read the kernel, so the program that uses the contract links no LLVM.
function(strideguard_infer_contract target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;OUTPUT;KERNEL;ARCHITECTURE" "OPTIONS")
  if(NOT arg_SOURCE OR NOT arg_OUTPUT OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: strideguard_infer_contract(<target> SOURCE <file.cu> OUTPUT <contract.json> "
                        "[KERNEL <name>] [ARCHITECTURE <sm_90>] [OPTIONS ...])")
  endif()
  if(TARGET stride-audit)
    set(audit stride-audit)
  else()
    find_program(STRIDEGUARD_AUDIT stride-audit HINTS ${strideguard_BIN_DIR} REQUIRED)
    set(audit ${STRIDEGUARD_AUDIT})
  endif()
  if(NOT STRIDEGUARD_CLANG)
    message(FATAL_ERROR "strideguard_infer_contract needs clang++ (Debian: clang-22); set STRIDEGUARD_CLANG")
  endif()
  if(NOT arg_ARCHITECTURE)
    set(arg_ARCHITECTURE sm_90)
  endif()
  if(CUDAToolkit_LIBRARY_ROOT AND NOT "-nocudainc" IN_LIST arg_OPTIONS)
    list(PREPEND arg_OPTIONS --cuda-path=${CUDAToolkit_LIBRARY_ROOT})
  endif()
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  cmake_path(REPLACE_EXTENSION arg_OUTPUT LAST_ONLY .ll OUTPUT_VARIABLE ir)
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})

  add_custom_command(OUTPUT ${ir} DEPENDS ${arg_SOURCE} DEPFILE ${ir}.d
    COMMAND ${STRIDEGUARD_CLANG} -x cuda -std=c++20 --cuda-device-only --cuda-gpu-arch=${arg_ARCHITECTURE}
            -Wno-unknown-cuda-version -O2 -fno-unroll-loops -fno-discard-value-names -gline-tables-only
            ${arg_OPTIONS} -MD -MF ${ir}.d -S -emit-llvm -o ${ir} ${arg_SOURCE}
    COMMAND_EXPAND_LISTS VERBATIM)
  # Through a draft, so that a failure leaves no empty contract that looks up to date.
  add_custom_command(OUTPUT ${arg_OUTPUT} DEPENDS ${ir} ${audit}
    COMMAND ${audit} --kernel "${ir}:${arg_KERNEL}" --print-contract > ${arg_OUTPUT}.draft
    COMMAND ${CMAKE_COMMAND} -E rename ${arg_OUTPUT}.draft ${arg_OUTPUT}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${arg_OUTPUT})
endfunction()
