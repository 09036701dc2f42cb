# strideguard_infer_contract(<target> SOURCE <file.cu> OUTPUT <contract.json> [KERNEL <name>]
#                            [ARGS <word>...] [ARCHITECTURE <sm_90>] [OPTIONS <for nvcc>...])
#
# Adds a target that writes a kernel's contract, and its PTX beside that with the suffix .ptx. ARGS
# are those of stride-audit, which name the parameters and state the strides. It is stride-audit that
# reads the kernel, so the program that uses the contract links no LLVM.
function(strideguard_infer_contract target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;OUTPUT;KERNEL;ARCHITECTURE" "ARGS;OPTIONS")
  if(NOT arg_SOURCE OR NOT arg_OUTPUT OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: strideguard_infer_contract(<target> SOURCE <file.cu> OUTPUT <contract.json> "
                        "[KERNEL <name>] [ARGS ...] [ARCHITECTURE <sm_90>] [OPTIONS ...])")
  endif()
  if(TARGET stride-audit)
    set(audit stride-audit)
  else()
    find_program(STRIDEGUARD_AUDIT stride-audit HINTS ${strideguard_BIN_DIR} REQUIRED)
    set(audit ${STRIDEGUARD_AUDIT})
  endif()
  find_package(CUDAToolkit REQUIRED)
  if(NOT arg_ARCHITECTURE)
    set(arg_ARCHITECTURE sm_90)
  endif()
  if(arg_ARGS)
    list(JOIN arg_ARGS "," words)
    set(words --args "${words}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  cmake_path(REPLACE_EXTENSION arg_OUTPUT LAST_ONLY .ptx OUTPUT_VARIABLE ptx)
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})

  add_custom_command(OUTPUT ${ptx} DEPENDS ${arg_SOURCE} DEPFILE ${ptx}.d
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -std=c++20 --expt-relaxed-constexpr -arch=${arg_ARCHITECTURE}
            ${arg_OPTIONS} -MD -MF ${ptx}.d -ptx -o ${ptx} ${arg_SOURCE}
    COMMAND_EXPAND_LISTS VERBATIM)
  # Through a draft, so that a failure leaves no empty contract that looks up to date.
  add_custom_command(OUTPUT ${arg_OUTPUT} DEPENDS ${ptx} ${audit}
    COMMAND ${audit} --kernel "${ptx}:${arg_KERNEL}" ${words} --print-contract > ${arg_OUTPUT}.draft
    COMMAND ${CMAKE_COMMAND} -E rename ${arg_OUTPUT}.draft ${arg_OUTPUT}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${arg_OUTPUT})
endfunction()
