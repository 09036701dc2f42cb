"""Copies and reductions that run at once, unseen by autograd or by a compiler."""

from collections.abc import Sequence
from typing import Any

from .. import _core
from .libraries import library_of
from .libraries.scratch import Scratch
from .operands import operands


def copy_unless_contiguous(x: Any) -> Any:
    library = library_of(x)
    x = library.readable(x)
    view = library.view(x)
    if view.is_contiguous and not view.is_lazy:
        return x
    with library.on(view.device):
        result = library.typed_like(library.empty(view.shape, view.dtype, view.device), x)
        library.assign(library.view(result), view)
        return library.finish(result)


def reduce(
    arrays: Sequence[Any],
    axes: Sequence[int] | None,
    method: str,
    dtype: str | None,
    keepdims: bool,
    with_bound: bool,
) -> list[Any]:
    """The values, and the bounds if they are wanted."""
    with operands(*arrays) as given:
        library = given.library
        sums = given.sums(axes)
        dtype = _core.reducible(dtype or sums.dtype)
        shape = sums.kept_shape if keepdims else sums.shape
        dtypes = [dtype, "float64"] if with_bound else [dtype]
        results = [library.empty(shape, each, given.device) for each in dtypes]
        values = library.view(results[0])
        bounds = library.view(results[1]) if with_bound else None
        _core.reduce_into(values, bounds, sums, method, Scratch(library, given.device))
        return [library.finish(result) for result in results]
