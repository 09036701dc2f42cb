strideguard_cuda_or_cxx(demo.cu)
strideguard_add_executable(strideguard-demo SOURCES demo.cu LIBRARIES strideguard::launcher)
