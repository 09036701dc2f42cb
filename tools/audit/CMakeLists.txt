find_package(CLI11 REQUIRED)
strideguard_add_executable(stride-audit
  SOURCES audit.cpp launch.cpp main.cpp table.cpp
  LIBRARIES strideguard::formats CLI11::CLI11)
target_compile_definitions(stride-audit PRIVATE STRIDEGUARD_VERSION="${PROJECT_VERSION}")
install(TARGETS stride-audit)
