"""CuPy's RawKernel as a source of kernels."""
