# strideguard::inference: a program that links it has each launch judged from its kernel's PTX.
strideguard_add_private_library(inference judged_launch.cpp kernel_code.cpp passed_launches.cpp raw_call.cpp)
target_include_directories(strideguard_inference PRIVATE ../src)
target_link_libraries(strideguard_inference
  PUBLIC strideguard::launcher PRIVATE strideguard::inferred strideguard::ir)
# The launcher's reference is weak, and would not by itself draw the library in. Triton may bring
# another LLVM into a process that loads an extension, so this one's symbols are kept from it.
target_link_options(strideguard_inference INTERFACE LINKER:--undefined=strideguard_judge_launch)
foreach(part IN ITEMS Analysis AsmParser BinaryFormat Core Demangle Support TargetParser TransformUtils)
  target_link_options(strideguard_inference INTERFACE LINKER:--exclude-libs=libLLVM${part}.a)
endforeach()
