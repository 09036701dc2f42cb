strideguard_add_library(launcher
  src/config_rule.cpp
  src/decide.cpp
  src/decision_cache.cpp
  src/harmless.cpp
  src/host_backend.cpp
  src/image.cpp
  src/interpreter.cpp
  src/kernel.cpp
  src/launch.cpp
  src/launch_config.cpp
  src/lists.cpp
  src/log.cpp
  src/lost_writes.cpp
  src/messages.cpp
  src/module.cpp
  src/obstacles.cpp
  src/refusal_handler.cpp
  src/repair.cpp
  src/staging.cpp
  src/stats.cpp
  src/triton.cpp)

if(STRIDEGUARD_HAS_CUDA)
  target_sources(strideguard_launcher PRIVATE
    src/cuda/backend.cpp
    src/cuda/functions.cpp
    src/cuda/library.cpp
    src/cuda/nvrtc.cpp)
  # NVRTC is opened when it is first needed, by name or else where the toolkit has it.
  list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
  set(toolkit_libraries ${CUDAToolkit_LIBRARY_DIR})
  if(STRIDEGUARD_PORTABLE)
    set(toolkit_headers /usr/local/cuda/include)
    set(toolkit_libraries /usr/local/cuda/lib64)
  endif()
  set_source_files_properties(src/cuda/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
    "STRIDEGUARD_TOOLKIT_LIBRARIES=\"${toolkit_libraries}\";STRIDEGUARD_TOOLKIT_HEADERS=\"${toolkit_headers}\"")
else()
  target_sources(strideguard_launcher PRIVATE src/cuda/absent.cpp)
endif()

target_link_libraries(strideguard_launcher PUBLIC strideguard::kernels PRIVATE ${CMAKE_DL_LIBS})
