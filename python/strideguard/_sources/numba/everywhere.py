"""Catches every launch of a Numba kernel, where `kernel[grid, block]` is called."""

import functools
from types import ModuleType
from typing import Any

from ... import _core
from ..._watch.importing import uncompiled
from .. import watched


def _describe(configured: Any, args: tuple[Any, ...]) -> watched.Described:
    from .guard import NumbaGuard

    kernel = configured.dispatcher
    if "_strideguard" not in vars(kernel):
        kernel._strideguard = NumbaGuard(kernel, watched.settings(), ())
    source, values = kernel._strideguard._described(args)
    if source is None:
        raise ValueError("its PTX is not understood")
    return watched.Described(source, kernel, values, {}, configured.griddim, configured.blockdim)


def patch(dispatcher: ModuleType) -> None:
    original = dispatcher._LaunchConfiguration.__call__

    @uncompiled
    def call(configured: Any, *args: Any) -> Any:
        start = functools.partial(original, configured, *args)
        if _core.running_source() is not None:  # It has a guard of its own.
            return start()
        name = configured.dispatcher.py_func.__name__
        return watched.launch(start, functools.partial(_describe, configured, args), name)

    dispatcher._LaunchConfiguration.__call__ = call
