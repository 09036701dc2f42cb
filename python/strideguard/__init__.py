"""Checks the tensors of a GPU kernel launch, and refuses or repairs what the kernel would misread.

Importing this imports no array library, and does not touch CUDA.
"""

from . import _startup  # noqa: F401  It has to come first.

# isort: split
from . import distributed, testing
from ._arrays.dump import dump
from ._arrays.operations import Bounded, contiguous, dot, overlaps, result_type, sum
from ._core import VERSION
from ._errors import CudaError, Error, Finding, InvalidArgument, Refusal
from ._guard.contract import Contract, read_contract
from ._guard.declare import (
    Declaration,
    count_of,
    in_,
    inout,
    out,
    promote,
    scalar,
    size_of,
    stride_of,
    tensor,
)
from ._guard.decorator import check, guard
from ._guard.policy import policy
from ._guard.stats import CopyCounts, CopyStats, reset_stats, stats
from ._installed import cmake_prefix, include_dir

__version__ = VERSION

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
    "count_of",
    "distributed",
    "dot",
    "dump",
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
