strideguard_add_library(formats EXPORT strideguard-formats-targets
  src/contract_file.cpp
  src/contract_writer.cpp
  src/dump.cpp
  src/input/archive.cpp
  src/input/file.cpp
  src/input/folder.cpp
  src/input/gzip.cpp
  src/input/stream.cpp
  src/input/zip.cpp
  src/input/zip_row.cpp
  src/json.cpp
  src/layout_file.cpp
  src/npy.cpp
  src/numpy_array.cpp
  src/pickle/array.cpp
  src/pickle/opcodes.cpp
  src/pickle/pickle.cpp
  src/pickle/tensor.cpp
  src/pickle/walk.cpp
  src/python_literal.cpp
  src/report.cpp
  src/safetensors.cpp
  src/search/census.cpp
  src/search/distributed_checkpoint.cpp
  src/search/items.cpp
  src/search/search.cpp
  src/search/shard_index.cpp
  src/search/signature.cpp
  src/text_encoding.cpp
  src/torch_legacy.cpp
  src/torch_zip.cpp
  src/values/difference.cpp
  src/values/difference_causes.cpp
  src/values/difference_tally.cpp
  src/values/elements.cpp
  src/values/numbers.cpp
  src/values/statistics.cpp
  src/values/tally.cpp
  src/write/as_numpy.cpp
  src/write/as_safetensors.cpp
  src/write/as_torch.cpp
  src/write/contiguous.cpp
  src/write/draft.cpp
  src/write/output.cpp
  src/write/structure.cpp
  src/write/torch_archive.cpp
  src/write/views.cpp)

# Contracts are one batch, so that a program that reads only those loads no archive library. The
# search is another, so that a program that only writes dumps links no reader of archives.
set_target_properties(strideguard_formats PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources strideguard_formats SOURCES)
foreach(source IN LISTS sources)
  if(source MATCHES "contract_|json|text_encoding|input/(file|stream)|signature")
    set(batch contracts)
  elseif(source MATCHES "/(input|search)/")
    set(batch search)
  elseif(source MATCHES "difference")
    set(batch difference)
  elseif(source MATCHES "/(values|write)/")
    set(batch output)
  else()
    set(batch input)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${batch})
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/archive_libraries.cmake)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(strideguard_formats
  PUBLIC strideguard::validator
  PRIVATE strideguard::archive_libraries ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
