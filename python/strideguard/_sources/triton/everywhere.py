"""Sends every launch of a Triton kernel through a guard, or past an inspector that only reports."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, KernelInterface

from ..._core import JudgedGrid
from ..._guard.contract import Contract
from ..._guard.policy import Settings
from .guard import TritonGuard
from .inspector import Inspector, run_judged
from .layers import innermost


class _Onlooker:
    """It is launched as a guard is, and checks nothing that could stop the program."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._inspector = Inspector(innermost(kernel), (), None)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: run_judged(self._kernel, self._inspector, grid, args, kwargs)


def patch(settings: Settings) -> None:
    guards: dict[int, Any] = {}  # Each holds its kernel, so no id is used twice.

    def guard_of(kernel: Any) -> Any:
        if id(kernel) not in guards:
            is_strict = settings.policy is not None
            guards[id(kernel)] = (
                TritonGuard(kernel, Contract(), settings) if is_strict else _Onlooker(kernel)
            )
        return guards[id(kernel)]

    def indexed(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def with_grid(kernel: Any, grid: Any) -> Any:
            if torch.compiler.is_dynamo_compiling() or not hasattr(kernel, "fn"):
                return original(kernel, grid)
            return guard_of(kernel)[grid]

        return with_grid

    def called(original: Callable[..., Any]) -> Callable[..., Any]:
        """For those who call run() themselves."""

        @functools.wraps(original)
        def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            if warmup or type(grid) is JudgedGrid:
                return original(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            return guard_of(kernel)[grid](*args, **kwargs)

        return run

    KernelInterface.__getitem__ = indexed(KernelInterface.__getitem__)
    for kind in (JITFunction, InterpretedFunction):
        kind.run = called(kind.run)
