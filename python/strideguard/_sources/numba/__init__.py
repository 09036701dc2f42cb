"""Numba's CUDA kernels as a source."""
