"""Catches every launch of a RawKernel.

CuPy's classes cannot be changed, so subclasses take their names.
"""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ... import _core
from ..._guard.contract import Contract
from ..._watch.importing import uncompiled
from .. import watched

# A program may make its kernel anew for each launch. An error stands for code that cannot be read.
_sources: dict[Any, Any] = {}


def _make_source(kernel: Any, arity: int, architecture: str) -> Any:
    """The signature gives only the names. A program may well pass one dtype for another."""
    from .c_signature import CParameter, read_signature
    from .guard import JudgedRawKernelSource, RawKernelSource, name_of

    if kernel.code is None:
        raise ValueError("it was loaded from a file")
    names = [each.name for each in read_signature(kernel.code, name_of(kernel)) or ()]
    if len(names) != arity:
        names = [f"parameter {position}" for position in range(arity)]
    plain = RawKernelSource(kernel, [*map(CParameter, names)], Contract(), watched.settings())
    return JudgedRawKernelSource(kernel, plain, (), architecture)


def _source_of(kernel: Any, arity: int) -> Any:
    import cupy

    architecture = cupy.cuda.Device().compute_capability
    key = (kernel.code, kernel.name, kernel.options, arity, architecture)
    if key not in _sources:
        try:
            _sources[key] = _make_source(kernel, arity, architecture)
        except Exception as error:
            _sources[key] = str(error)
    if isinstance(_sources[key], str):
        raise ValueError(_sources[key])
    return _sources[key]


def patch(cupy: ModuleType) -> None:
    plain_kernel: Any = cupy.RawKernel
    plain_module: Any = cupy.RawModule

    class RawKernel(plain_kernel):  # type: ignore[misc]
        __module__, __qualname__ = "cupy", "RawKernel"

        @uncompiled
        def __call__(self, grid: Any, block: Any, args: Sequence[Any], **options: Any) -> None:
            def start(*given: Any) -> None:
                plain_kernel.__call__(self, grid, block, given, **options)

            def describe() -> watched.Described:
                # Copies are made on the current stream.
                start_with = start if options.get("stream") is None else None
                source = _source_of(self, len(args))
                return watched.Described(source, self, (*args,), {}, grid, block, None, start_with)

            if _core.running_source() is not None:  # It has a guard of its own.
                return start(*args)
            watched.launch(functools.partial(start, *args), describe, _core.source_name(self.name))

    class RawModule(plain_module):  # type: ignore[misc]
        __module__, __qualname__ = "cupy", "RawModule"

        def get_function(self, name: str) -> Any:
            kernel = RawKernel.__new__(RawKernel)
            kernel.__setstate__(super().get_function(name).__getstate__())
            return kernel

    vars(cupy).update(RawKernel=RawKernel, RawModule=RawModule)
