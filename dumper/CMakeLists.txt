strideguard_add_library(dumper EXPORT strideguard-formats-targets src/dumper.cpp)
target_link_libraries(strideguard_dumper PUBLIC strideguard::launcher strideguard::formats)
