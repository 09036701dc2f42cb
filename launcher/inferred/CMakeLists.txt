# Joins the judge to the launcher. It stands apart so that the launcher alone needs no judge.
strideguard_add_private_library(inferred inferred.cpp new_sizes.cpp proved_ranges.cpp)
target_include_directories(strideguard_inferred PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(strideguard_inferred PUBLIC strideguard::launcher strideguard::judge)
