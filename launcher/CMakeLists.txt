strideguard_add_library(launcher
  src/host_backend.cpp
  src/kernel.cpp
  src/launch.cpp
  src/launch_config.cpp
  src/log.cpp
  src/messages.cpp
  src/obstacles.cpp
  src/repair.cpp
  src/staging.cpp
  src/stats.cpp
  $<IF:$<BOOL:${STRIDEGUARD_HAS_CUDA}>,src/cuda_backend.cpp,src/cuda_backend_absent.cpp>)

find_package(Threads REQUIRED)
target_link_libraries(strideguard_launcher PUBLIC strideguard::kernels Threads::Threads)

# spdlog is compiled in from its headers, under a namespace of its own: a program needs no spdlog
# to link the launcher, and may use any version beside it.
find_package(spdlog REQUIRED)
set(spdlog_target spdlog::spdlog_header_only)
target_include_directories(strideguard_launcher SYSTEM PRIVATE
  $<TARGET_PROPERTY:${spdlog_target},INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(strideguard_launcher PRIVATE
  $<TARGET_PROPERTY:${spdlog_target},INTERFACE_COMPILE_DEFINITIONS>)
set_source_files_properties(src/log.cpp PROPERTIES
  COMPILE_DEFINITIONS "FMT_HEADER_ONLY;spdlog=strideguard_spdlog")
