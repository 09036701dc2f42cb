"""The dtypes that strideguard does not know, which it takes for opaque bits of their size.

A view of such an array says only "bits32", for example. An array that is made from a view
therefore has a *carrier*, which is some dtype of that size, until Library.typed_like() gives it its
own dtype back.
"""

from typing import Any

from ... import _core
from ..._errors import InvalidArgument

_NAMES = frozenset(f"bits{8 * size}" for size in (1, 2, 4, 8, 16))


def is_opaque(dtype: str) -> bool:
    return dtype in _NAMES


def known_or_opaque(name: str, itemsize: int) -> str:
    """What a view calls a library's dtype."""
    dtype = _core.dtype_or_bits(name, itemsize)
    if dtype is None:
        raise InvalidArgument(
            f"{name} is not a known dtype, and its elements have {itemsize} bytes. Only elements "
            "of 1, 2, 4, 8 or 16 bytes can be taken as opaque bits, so pad it or view it as bytes"
        )
    return dtype


def name_of_numpy_dtype(dtype: Any) -> str:
    """The same for a numpy.dtype, which CuPy and Numba use too."""
    if dtype.hasobject:
        raise InvalidArgument(
            f"an array of {dtype} holds references, which cannot be copied as bits"
        )
    return known_or_opaque(dtype.name, dtype.itemsize)


def carrier_of(dtype: str) -> str:
    """What a library is asked for, to make an array of a view's dtype."""
    if not is_opaque(dtype):
        return dtype
    return "complex128" if dtype == "bits128" else dtype.replace("bits", "int")
