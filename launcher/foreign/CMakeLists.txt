# Judges the launches of code that knows nothing of strideguard, for python -m strideguard.
add_library(strideguard_foreign STATIC foreign_kernel.cpp stride_search.cpp)
add_library(strideguard::foreign ALIAS strideguard_foreign)
strideguard_set_defaults(strideguard_foreign)
set_target_properties(strideguard_foreign PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(strideguard_foreign PUBLIC include PRIVATE ../src)
target_link_libraries(strideguard_foreign PUBLIC strideguard::inferred PRIVATE strideguard::ir)
