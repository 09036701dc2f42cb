"""Checks the tensors of a GPU kernel launch, and refuses or repairs what the kernel would misread.

Importing this imports no array library, and does not touch CUDA.
"""

from . import distributed, testing
from ._contract import Contract, read_contract
from ._core import __version__
from ._declare import Declaration, in_, inout, out, promote, scalar, size_of, stride_of, tensor
from ._decorator import check, guard
from ._errors import CudaError, Error, Finding, InvalidArgument, Refusal
from ._installed import cmake_prefix, include_dir
from ._operations import Bounded, contiguous, dot, overlaps, result_type, sum
from ._policy import policy
from ._stats import CopyCounts, CopyStats, reset_stats, stats

__all__ = [
    "Bounded",
    "Contract",
    "CopyCounts",
    "CopyStats",
    "CudaError",
    "Declaration",
    "Error",
    "Finding",
    "InvalidArgument",
    "Refusal",
    "__version__",
    "check",
    "cmake_prefix",
    "contiguous",
    "distributed",
    "dot",
    "guard",
    "in_",
    "include_dir",
    "inout",
    "out",
    "overlaps",
    "policy",
    "promote",
    "read_contract",
    "reset_stats",
    "result_type",
    "scalar",
    "size_of",
    "stats",
    "stride_of",
    "sum",
    "tensor",
    "testing",
]
