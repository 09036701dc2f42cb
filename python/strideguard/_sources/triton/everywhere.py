"""Sends every launch of a Triton kernel through a source, which guards it or only reports on it.

Nothing here may import PyTorch or NumPy before the program does, since it may yet set their
environment. So the sources are imported at the first launch.
"""

import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface

from ... import _core
from ..._guard import policy
from ..._guard.contract import Contract
from ..._pytorch import is_compiling
from ..._watch import state
from ..._watch.importing import uncompiled
from .. import watched
from . import handles, launchers

_sources: dict[int, Any] = {}  # By the kernel's id(). Hashing a kernel would fix its cache key.
_patched: list[type] = []


def _source_of(kernel: Any) -> Any:
    if id(kernel) not in _sources:
        from .source import TritonSource

        _sources[id(kernel)] = TritonSource(kernel, Contract(), watched.settings())
        weakref.finalize(kernel, _sources.pop, id(kernel), None)
    return _sources[id(kernel)]


@uncompiled
def _guard(kernel: Any, run: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    source = _source_of(kernel)
    result = source.launch(kernel, run, args, kwargs, grid, None, True, None)
    if result is NotImplemented:  # It is being traced.
        from .guard import TritonGuard

        return TritonGuard(kernel, source)[grid](*args, **kwargs)
    return handles.guarded(result, source, kwargs)


@uncompiled
def _report_on(kernel: Any, run: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Judges a launch once it is made, so that the program sees nothing but its own calls."""
    seen = []

    def noting(named: Any) -> Any:
        seen.append(grid(named) if callable(grid) else grid)
        return seen[0]

    source = None
    try:
        source = _source_of(kernel)
        source.compiles_as = JITFunction  # A subclass's run() has had its turn.
    except Exception as error:
        watched.count_unreadable(kernel.fn.__name__, error)
    try:
        return run(*args, grid=noting, warmup=False, **kwargs)
    finally:
        if source is not None and seen:  # Triton asks for the grid once it has compiled.
            source.report_on(kernel, args, kwargs, seen[0])


def _patch_run(kind: type[Any]) -> None:
    """For the class of compiled kernels, or that of interpreted ones."""
    original = kind.run

    @functools.wraps(original)
    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        is_guarded = getattr(_core.running_source(), "kernel_id", None) == id(kernel)
        if warmup and grid is not None and policy.of_program:
            compiled = original(kernel, *args, grid=grid, warmup=True, **kwargs)
            return handles.guarded(compiled, _source_of(kernel), kwargs)
        if warmup or is_guarded or grid is None:
            return original(kernel, *args, grid=grid, warmup=warmup, **kwargs)
        launch = _guard if state.judges_first else _report_on
        return launch(kernel, functools.partial(original, kernel), grid, *args, **kwargs)

    kind.run = uncompiled(run)
    _patched.append(kind)


def _patch_indexing() -> None:
    """Guards a kernel from above its autotuners and heuristics, so that they see the copies."""
    original: Callable[..., Any] = KernelInterface.__getitem__

    @functools.wraps(original)
    def with_grid(kernel: Any, grid: Any) -> Any:
        inner = kernel
        while isinstance(inner, Autotuner | Heuristics):
            inner = inner.fn
        # Under a wrapper of the program's own, the launch is caught when it reaches run().
        if is_compiling() or not isinstance(inner, tuple(_patched)):
            return original(kernel, grid)
        return functools.partial(_guard, kernel, kernel.run, grid)

    KernelInterface.__getitem__ = with_grid


def patch_compiled(_: ModuleType) -> None:
    launchers.patch(JITFunction.run)
    _patch_run(JITFunction)
    if policy.of_program is not None:
        _patch_indexing()


def patch_interpreted(interpreter: ModuleType) -> None:
    _patch_run(interpreter.InterpretedFunction)
