strideguard_add_library(formats EXPORT strideguard-formats-targets
  src/contract_file.cpp
  src/dump.cpp
  src/file.cpp
  src/json.cpp
  src/layout_file.cpp
  src/npy.cpp
  src/numpy_array.cpp
  src/pickle.cpp
  src/pickle_walk.cpp
  src/pickled_array.cpp
  src/pickled_tensor.cpp
  src/python_literal.cpp
  src/report.cpp
  src/statistics.cpp
  src/text_encoding.cpp
  src/torch_zip.cpp
  src/zip.cpp)

include(${PROJECT_SOURCE_DIR}/cmake/libzip.cmake)
find_package(nlohmann_json 3.11 REQUIRED)
target_link_libraries(strideguard_formats
  PUBLIC strideguard::validator
  PRIVATE strideguard::libzip $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
