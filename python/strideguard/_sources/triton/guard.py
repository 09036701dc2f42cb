"""What sg.guard makes of a Triton kernel."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from triton.compiler import CompiledKernel

from ..._core import Role
from ..._guard.guard import Guard
from ..._guard.origins.sites import CallSite
from ..._guard.source import Args, Kwargs
from . import handles, values
from .layers import innermost
from .source import TritonSource


class TritonGuard(Guard):
    """It holds the kernel and is none itself: Dynamo would launch a JITFunction behind its back."""

    _source: TritonSource

    def __init__(self, kernel: Any, source: TritonSource) -> None:
        super().__init__(kernel, source)
        function = innermost(kernel).fn
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self.__module__ = function.__module__
        self._handles: dict[Any, Any] = {}  # By what the kernel returned.
        # What a launch needs, as one attribute, since __getattr__ makes each of them slow to reach.
        self._parts = (source.launch_from, kernel, self._handles)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):  # Such as an autotuner's configs.
            old = self._source
            self._source = TritonSource(self._kernel, old.declared, old.own_settings, old.waivers)
            self._handles.clear()
            self._parts = (self._source.launch_from, self._kernel, self._handles)

    def __getattr__(self, name: str) -> Any:
        if name == "src":
            # Inductor's later compilations probe the kernel again, and pass over only this type.
            raise AttributeError(
                f"a compiler is about to use {self.__name__} without its guard. Put @sg.guard "
                "above @triton.autotune and @triton.heuristics, and guard no function that "
                "kernels call."
            )
        return super().__getattr__(name)

    @property
    def fn(self) -> Any:
        """What it wraps, as for an autotuner."""
        return self._kernel

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            # Spelt out: Dynamo skips a frame that has no tensor and does not name torch, and would
            # then trace the checks and Triton's launcher.
            if torch.compiler.is_dynamo_compiling():
                return self._record(grid, args, kwargs)
            start, kernel, known = self._parts
            result = start(kernel, kernel.run, args, kwargs, grid, sys._getframe(1))
            return known.get(result) or self._finish(result, grid, args, kwargs)

        return launch

    def _finish(self, result: Any, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        if result is NotImplemented:
            return self._record(grid, args, kwargs)
        return self._handle(result, kwargs)

    def _handle(self, result: Any, kwargs: Kwargs) -> Any:
        if not isinstance(result, CompiledKernel):
            return handles.guarded(result, self._source, kwargs)
        if result not in self._handles:
            compiled = handles.unguarded(result)
            self._handles[result] = handles.guarded(compiled, self._source, kwargs)
        return self._handles[result]

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if warmup:
            return self._handle(self._kernel.run(*args, grid=grid, warmup=True, **kwargs), kwargs)
        return self[grid](*args, **kwargs)

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        return self._handle(self._kernel.warmup(*args, grid=grid, **kwargs), kwargs)

    def _launch_at(self, site: CallSite, grid: Any, args: Args, kwargs: Kwargs) -> None:
        """For a graph that runs, whose launches have no frame of the user's on the stack."""
        kernel = self._kernel
        result = self._source.launch(kernel, kernel.run, args, kwargs, grid, None, True, site)
        self._finish(result, grid, args, kwargs)

    def _record(self, grid: Any, args: Args, kwargs: Kwargs) -> None:
        from .torch_compile import operator

        operator.record(self, grid, args, kwargs)

    def _tensors_written(self, args: Args, kwargs: Kwargs) -> list[Any]:
        """Of a call that is being traced, whose tensors have types and no memory."""
        call = self._source.bind(args, kwargs, values.describe_metadata)
        parameters = self._source.contract_with_roles(self._kernel, call).parameters
        # A tensor that is declared as a scalar goes unchecked, and anything may be done with it.
        inputs = {each.name for each in parameters if each.role == Role.IN}
        return [values.tensor_in(leaf.value) for leaf in call.leaves() if leaf.name not in inputs]
