"""Catches the compiled kernels that a library keeps and launches itself.

Every launch of a compiled kernel ends in its launcher, which is its `run` attribute:

    compiled.run(x, y, z, stream, function, metadata, about, enter_hook, exit_hook, *arguments)

Triton's own JITFunction.run and a compiled kernel's `[grid]` both call it, as do some libraries.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from triton.compiler import CompiledKernel
from triton.runtime import driver

from ... import _core
from ..._guard.containers import tuple_like
from ..._watch.importing import uncompiled
from .. import watched
from . import handles

_BEFORE_ARGUMENTS = 9


def _with_constants(value: Any, path: tuple[int, ...], constants: dict[Any, Any]) -> Any:
    """The value as the code has it. Triton folds in an integer of 1, and then ignores it."""
    if path in constants:
        constant = constants[path]
        return value if type(value) is type(constant) and value == constant else constant
    if not isinstance(value, tuple):
        return value
    members = [_with_constants(each, (*path, i), constants) for i, each in enumerate(value)]
    return tuple_like(value, members)


def _is_strided(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_strided, value))
    return hasattr(value, "is_contiguous") and not value.is_contiguous()


def _is_current(stream: int) -> bool:
    return bool(stream == driver.active.get_current_stream(driver.active.get_current_device()))


class _UnjudgedLauncher(functools.partial):  # type: ignore[type-arg]
    """For a kernel that Inductor has compiled. If that is a user's, inductor.py catches it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.args[0], name)


class _WatchedLauncher:
    def __init__(self, launcher: Any, compiled: Any, judged_above: CodeType) -> None:
        self._launcher, self._judged_above = launcher, judged_above
        # The compiled kernel holds this, and has to be freed as soon as nothing else does.
        self._compiled = SimpleNamespace(
            src=compiled.src, asm=compiled.asm, metadata=compiled.metadata, name=compiled.name
        )
        self._kernel: Any = getattr(compiled.src, "fn", None)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_launcher"), name)

    @uncompiled
    def __call__(self, *values: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code is self._judged_above:
            return _core.call_accounted_for(self._launcher, *values)
        is_indexed = caller.f_globals.get("__name__") == CompiledKernel.__module__
        return watched.launch(
            functools.partial(self._launcher, *values),
            functools.partial(self._describe, values, caller.f_back if is_indexed else None),
            self._compiled.name,
        )

    @functools.cached_property
    def _own_source(self) -> Any:
        from .precompiled import PrecompiledSource

        if self._kernel is None:
            raise ValueError("it was not compiled from a Python function")
        return PrecompiledSource(self._kernel, self._compiled)

    @functools.cached_property
    def _for_repairs(self) -> tuple[Any, Any]:
        """A source and a kernel that compile anew, since copies may need other code."""
        from .precompiled import PrecompiledSource

        typed = handles.with_types(self._kernel, self._compiled.src.signature)
        return PrecompiledSource(typed), typed

    def _describe(self, values: tuple[Any, ...], frame: Any) -> watched.Described:
        from .precompiled import NO_SITE

        source, kernel = self._own_source, self._kernel
        grid, stream, given = values[:3], values[3], values[_BEFORE_ARGUMENTS:]
        args = _with_constants(given, (), self._compiled.src.constants)
        options = handles.options_of(self._compiled)
        call = watched.Described(source, kernel, args, options, grid, site=frame or NO_SITE)
        # Copies are made on the current stream.
        if _is_strided(args) and source.settings()[0] == "copy" and _is_current(stream):
            source, kernel = self._for_repairs
            start_with = functools.partial(kernel.run, grid=grid, warmup=False)
            return call._replace(source=source, kernel=kernel, start_with=start_with)
        return call


def patch(run_of_kernel: Callable[..., Any]) -> None:
    """`run_of_kernel` is JITFunction.run, whose launches are judged before they get here."""
    judged_above = inspect.unwrap(run_of_kernel).__code__
    original = CompiledKernel.run.fget

    def run(compiled: Any) -> Any:
        launcher = original(compiled)
        if type(launcher) in (_WatchedLauncher, _UnjudgedLauncher):
            return launcher
        module = getattr(getattr(compiled.src, "fn", None), "__module__", "")
        compiled._run = (
            _UnjudgedLauncher(_core.call_accounted_for, launcher)
            if str(module).startswith("torch.")
            else _WatchedLauncher(launcher, compiled, judged_above)
        )
        return compiled._run

    CompiledKernel.run = property(run)
