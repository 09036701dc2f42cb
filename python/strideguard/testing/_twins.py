"""Copies of an array in other layouts: those of the C++ matchers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core
from .._arrays.libraries import library_of
from .._core import View


class Layout(NamedTuple):
    name: str
    strides: tuple[int, ...]
    offset: int
    size: int  # In bytes: enough for a flat read too.


def odd_layouts(array: Any) -> Iterator[Layout]:
    return map(Layout._make, _core.odd_layouts(library_of(array).view(array)))


def twin(array: Any, layout: Layout | None = None) -> Any:
    """Contiguous, with no layout. A broadcast repeats the first slice.

    What lies between the elements has every bit set, which is NaN in most float dtypes.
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
        strides = library.view(result).strides
        index = (..., *(slice(None) if stride else slice(1) for stride in strides))
        result[index] = array[index]
    return result
