"""Saves arrays as they lie in memory, for stride-audit."""

import importlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core import HOST, View
from .._errors import InvalidArgument
from .libraries import find_library, library_of
from .operands import untraced


def write_views(
    path: str | os.PathLike[str],
    views: Sequence[tuple[str, View]],
    launch: Mapping[str, str],
    fetch: Callable[[View], bytes],
) -> list[str]:
    """It returns what the file could not take. `fetch` gives the bytes of a view on a GPU."""
    writer = importlib.import_module("strideguard._dump_writer")
    return list(writer.write_views(os.fsencode(path), views, launch, fetch))


def dump(path: str | os.PathLike[str], /, **tensors: Any) -> None:
    """Saves arrays with their strides and their sharing, from any device and array library.

    `.clone()`, `.cpu()` and `.double()` can each make a tensor dense, and so erase the layout that
    you want to see. stride-audit and torch.load both read the file. A None is left out.
    """
    arrays = {name: each for name, each in tensors.items() if each is not None}
    for name, each in arrays.items():
        if find_library(each) is None:
            raise TypeError(f"{name} is a {type(each).__name__}, and must be an array")
    if not arrays:
        raise InvalidArgument("there is nothing to dump; name each array, as in dump(path, x=x)")
    views = [(name, untraced(library_of(each)).view(each)) for name, each in arrays.items()]
    # The arrays may still be in the making, on the current stream of their own library.
    libraries = {}
    for (_, view), each in zip(views, arrays.values(), strict=True):
        if view.device != HOST:
            library = libraries[view.device] = library_of(each)
            library.wait(view.device)

    for loss in write_views(path, views, {}, lambda each: libraries[each.device].fetch(each)):
        warnings.warn(loss, stacklevel=2)
