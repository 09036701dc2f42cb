if(NOT TARGET strideguard::inference OR NOT STRIDEGUARD_HAS_CUDA)
  strideguard_skip_test(Inference "no LLVM, or no CUDA Toolkit")
  return()
endif()

strideguard_add_test(inference_test SOURCES inference_test.cu
  LIBRARIES strideguard::inference strideguard::ir strideguard::dumper)
target_compile_options(inference_test PRIVATE -lineinfo)
target_compile_definitions(inference_test PRIVATE STRIDE_AUDIT="$<TARGET_FILE:stride-audit>")
add_dependencies(inference_test stride-audit)
strideguard_keep_ptx(inference_test)

add_test(NAME Inference.AProgramThatDoesNotLinkItHasNoLlvm
  COMMAND sh -c "nm -C \"$0\" | grep -q llvm:: && ! nm -C \"$1\" | grep -q -e llvm:: -e strideguard::ir::"
          $<TARGET_FILE:inference_test> $<TARGET_FILE:launcher_test>)
