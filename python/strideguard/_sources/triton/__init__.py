"""The guard of Triton kernels. Only guard() imports this, and with it Triton and PyTorch."""
