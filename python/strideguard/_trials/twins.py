"""Copies of an array in other layouts: those of the C++ matchers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core
from .._arrays.libraries import library_of
from .._arrays.libraries.opaque import is_opaque
from .._core import View

_ALIGNMENT = 64  # What new memory has on the host. On a GPU it has more.


class Layout(NamedTuple):
    name: str
    strides: tuple[int, ...]
    offset: int
    size: int  # In bytes: enough for a flat read too.


def odd_layouts(array: Any) -> Iterator[Layout]:
    return map(Layout._make, _core.odd_layouts(library_of(array).view(array)))


def layout_of(array: Any) -> Layout | None:
    """Its own layout, unless that is the one of a new array."""
    view = library_of(array).view(array)
    if not view.needs_copy or 0 in view.shape or min(view.strides, default=0) < 0:
        return None
    offset = view.address % _ALIGNMENT // view.itemsize
    reach = sum((size - 1) * step for size, step in zip(view.shape, view.strides, strict=True))
    size = (offset + max(reach + 1, math.prod(view.shape))) * view.itemsize
    return Layout("as it was passed", view.strides, offset, size)


def twin(array: Any, layout: Layout | None = None, *, has_valid_gaps: bool = False) -> Any:
    """Contiguous, with no layout. A broadcast repeats the first slice.

    What lies between the elements has every bit set, which is NaN in most float dtypes. With
    `has_valid_gaps`, an array of indices has its own last value there, so that a misread index
    still leads somewhere.
    """
    library = library_of(array)
    array = library.readable(array.detach() if hasattr(array, "detach") else array)
    view = library.view(array)
    with library.on(view.device):
        if layout is None:
            result = library.empty(view.shape, view.dtype, view.device)
        else:
            memory = library.empty([layout.size], "uint8", view.device)
            memory[:] = 0xFF
            address = library.view(memory).address + layout.offset * view.itemsize
            placed = View(address, view.dtype, view.shape, layout.strides, view.device)
            result = library.over(memory, placed)
            if has_valid_gaps and view.dtype in ("int32", "int64"):
                count, start = layout.size // view.itemsize, library.view(memory).address
                whole = library.over(memory, View(start, view.dtype, [count], [1], view.device))
                whole[:] = array[(-1,) * len(view.shape)]
        strides = library.view(result).strides
        index = (..., *(slice(None) if stride else slice(1) for stride in strides))
        result[index] = (array.view(result.dtype) if is_opaque(view.dtype) else array)[index]
    return library.typed_like(result, array)
