"""A small library of Triton kernels. Each function of `latent` is right on contiguous tensors and
wrong on some others, and has a twin of the same name in `mended`."""

import os

DEVICE = "cuda" if os.path.exists("/dev/nvidiactl") else "cpu"
if DEVICE == "cpu":
    __import__("stand_in").install()
