"""The array libraries. None is imported until one of its arrays is met."""

import numbers
import operator
import sys
from functools import cache
from typing import Any

from ... import _pytorch
from ..._core import Other
from .base import Library
from .dlpack import Dlpack
from .opaque import known_or_opaque

__all__ = [
    "Library",
    "declared_dtype",
    "describe",
    "dtype_name",
    "find_library",
    "is_tensor",
    "is_torch_capturing",
    "library_named",
    "library_of",
    "typed_like",
]

_ARRAY_TYPES = {
    ("torch", "Tensor"),
    ("numpy", "ndarray"),
    ("numpy", "generic"),
    ("cupy", "ndarray"),
}


@cache
def library_named(package: str) -> Library:
    if package == "torch":
        from .torch import Torch

        return Torch()
    if package == "cupy":
        from .cupy import Cupy

        return Cupy()
    from .numpy import Numpy

    return Numpy()


@cache
def _known_library(array_type: type) -> Library | None:
    for base in array_type.__mro__:
        package = base.__module__.partition(".")[0]
        if (package, base.__name__) in _ARRAY_TYPES:
            return library_named(package)
    return None


def find_library(value: Any) -> Library | None:
    """None if it is no array."""
    known = _known_library(value.__class__)
    if known is None and any(
        hasattr(type(value), name) for name in ("__dlpack__", "__dlpack_c_exchange_api__")
    ):
        return Dlpack(value)
    return known


def is_tensor(value: Any) -> bool:
    return _pytorch.is_imported() and isinstance(value, _pytorch.found.torch.Tensor)


def is_torch_capturing() -> bool:
    """Whether PyTorch's current stream is being captured into a CUDA graph."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda is not None and cuda.is_initialized() and cuda.is_current_stream_capturing())


def library_of(array: Any) -> Library:
    library = find_library(array)
    if library is None:
        raise TypeError(
            "expected an array of PyTorch, NumPy or CuPy, or one with __dlpack__, "
            f"and got {type(array).__name__}"
        )
    return library


def describe(value: Any) -> Any:
    """What the validator is told of a value that is no Python number, string or tuple."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.bool_ | numpy.integer | numpy.floating):
        return float(value) if isinstance(value, numpy.floating) else value.item()
    if isinstance(value, numbers.Number) and not isinstance(value, numbers.Integral):
        return Other.PLAIN
    if (library := find_library(value)) is not None:
        return library.view(value)
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, list):
        return tuple(value)
    return Other.PLAIN if callable(value) else Other.OPAQUE


def declared_dtype(dtype: Any) -> str:
    """As dtype_name(), but an object for a dtype that is not known stands for opaque bits."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(dtype, type) and issubclass(dtype, numpy.generic):
        dtype = numpy.dtype(dtype)
    itemsize = getattr(dtype, "itemsize", None)
    # Triton has its own names for dtypes that are known.
    if not isinstance(itemsize, int) or type(dtype).__module__.startswith("triton."):
        return dtype_name(dtype)
    return known_or_opaque(dtype_name(dtype), itemsize)


def typed_like(new: Any, old: Any) -> Any:
    """What a repair has made in place of `old`, with the dtype of that if it is an opaque array."""
    library = find_library(new)
    if library is None or type(find_library(old)) is not type(library):
        return new
    return library.typed_like(new, old)


def dtype_name(dtype: Any) -> str:
    """Of a dtype of any of the libraries, or of Triton's."""
    if dtype is float:
        return "float64"
    if isinstance(dtype, type):
        return dtype.__name__.rstrip("_")
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")
