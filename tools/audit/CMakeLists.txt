# All but the command line, so that the fuzzer can link it too.
add_library(strideguard_audit STATIC
  audit.cpp
  describe.cpp
  diff.cpp
  diff_report.cpp
  fix.cpp
  flat_read.cpp
  flat_read_text.cpp
  gate.cpp
  kernel.cpp
  kernel_arguments.cpp
  kernel_file.cpp
  launch.cpp
  no_contract.cpp
  selection.cpp
  summary.cpp
  table.cpp
  terminal.cpp
  text.cpp)
strideguard_set_defaults(strideguard_audit)
target_include_directories(strideguard_audit INTERFACE .)
find_package(nlohmann_json 3.10 REQUIRED)
target_link_libraries(strideguard_audit
  PUBLIC strideguard::formats strideguard::ir
  PRIVATE nlohmann_json::nlohmann_json)

find_package(CLI11 REQUIRED)
strideguard_add_executable(stride-audit
  SOURCES audit_command.cpp diff_command.cpp dot.cpp dot_command.cpp dot_report.cpp main.cpp operand.cpp output.cpp
  LIBRARIES strideguard_audit strideguard::kernels CLI11::CLI11)
target_compile_definitions(stride-audit PRIVATE STRIDEGUARD_VERSION="${PROJECT_VERSION}")
if(STRIDEGUARD_INSTALL)
  install(TARGETS stride-audit)
endif()
