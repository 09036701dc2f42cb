"""The features that are tried, and the libraries that each needs."""

from collections.abc import Callable
from typing import NamedTuple

from . import probes


class Package(NamedTuple):
    title: str
    module: str
    command: str  # It installs a version that strideguard supports.


class Feature(NamedTuple):
    title: str
    probe: Callable[[], str]
    needs: tuple[Package, ...] = ()


NUMPY = Package("NumPy", "numpy", "pip install numpy")
TORCH = Package("PyTorch", "torch", "pip install 'torch>=2.11'")
TRITON = Package("Triton", "triton", "pip install 'triton>=3.6'")
CUPY = Package("CuPy", "cupy", "pip install cupy-cuda{cuda}x")
NUMBA = Package("Numba", "numba", "pip install 'numba-cuda[cu{cuda}]'")

# Each group gets a process of its own, so that a library which crashes takes no other with it.
GROUPS = (
    (
        Feature("Guards and sums for NumPy", probes.host_arrays, (NUMPY,)),
        Feature("sg.dump", probes.dumps, (NUMPY,)),
        Feature("Inference", probes.inference),
        Feature("strideguard's GPU kernels", probes.own_kernels, (NUMPY,)),
    ),
    (
        Feature("PyTorch on a GPU", probes.pytorch_gpu, (TORCH,)),
        Feature("Function guards for PyTorch", probes.pytorch, (TORCH,)),
        Feature("Sums of PyTorch's tensors", probes.pytorch_sums, (TORCH,)),
        Feature("Contracts on Triton kernels", probes.triton_guard, (TORCH, TRITON)),
        Feature("Inference for Triton", probes.triton_inference, (TORCH, TRITON)),
        Feature("Direct launches", probes.direct_launches, (TORCH, TRITON)),
    ),
    (Feature("Guards for CuPy", probes.cupy_guard, (CUPY,)),),
    (Feature("Guards for Numba", probes.numba_guard, (NUMBA,)),),
)


def packages_of(group: tuple[Feature, ...]) -> list[Package]:
    return list(dict.fromkeys(package for feature in group for package in feature.needs))
