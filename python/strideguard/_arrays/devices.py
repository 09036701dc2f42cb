"""Devices as numbers: _core.HOST, _core.MANAGED, or a GPU.

One of NVIDIA's GPUs has its ordinal, and one of AMD's has its ordinal plus _core.FIRST_AMD_GPU. So
a view says by itself whether its memory may be handed to CUDA.
"""

from .. import _core
from .._errors import CudaError


def first_gpu(*, is_rocm: bool) -> int:
    """The number of the GPU that an array library calls 0."""
    return _core.FIRST_AMD_GPU if is_rocm else 0


def is_amd(device: int) -> bool:
    return device >= _core.FIRST_AMD_GPU


def ordinal_of(gpu: int) -> int:
    """What an array library calls it."""
    return gpu - first_gpu(is_rocm=is_amd(gpu))


def no_kernels(work: str, device: int) -> CudaError:
    """The error for work that only strideguard's own kernels can do, where they cannot run."""
    if is_amd(device):
        cause = "Its kernels are for NVIDIA's GPUs, and that one is AMD's."
        place = f"rocm:{ordinal_of(device)}"
    else:
        cause, place = _core.gpu_problem(), "the GPU"
    return CudaError(f"strideguard cannot {work} on {place}. {cause} Move the arrays to the host.")
