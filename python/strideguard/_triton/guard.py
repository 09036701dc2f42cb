"""Triton kernels, with or without an autotuner and heuristics."""

import functools
import inspect
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from triton.runtime.jit import JITFunction

from .._call import Call, Formal
from .._contract import Contract
from .._core import Other, Role
from .._guard import Guard
from .._libraries import library_named
from .._policy import Settings
from . import values
from .layers import unwrap
from .omitted import forecast, sources_in
from .writes import Writes

# Dynamo can take a string for a constant, and not a guard.
guards_by_key: "WeakValueDictionary[str, TritonGuard]" = WeakValueDictionary()


def _formal(parameter: inspect.Parameter) -> Formal:
    default = Other.OMITTED if parameter.default is parameter.empty else parameter.default
    return Formal(parameter.name, default, is_variadic=parameter.kind is parameter.VAR_POSITIONAL)


@functools.cache
def _current_gpu() -> int | Callable[[], int]:
    """Most jobs see one GPU, and then need not ask at each launch."""
    return 0 if torch.cuda.device_count() == 1 else torch.cuda.current_device


class TritonGuard(Guard):
    """It holds the kernel and is none itself: Dynamo would launch a JITFunction behind its back."""

    def __init__(self, kernel: Any, contract: Contract, settings: Settings) -> None:
        self._kernel = kernel
        unwrapped = unwrap(kernel)
        function = unwrapped.kernel.fn
        super().__init__(
            function.__name__,
            [_formal(each) for each in inspect.signature(function).parameters.values()],
            contract,
            settings,
            library=library_named("torch"),
            describe=values.describe,
            none_is_safe=True,
        )
        self._key = str(self._identity)
        guards_by_key[self._key] = self
        self._declared = contract.declarations
        self._sources = sources_in(contract)
        self._is_interpreted = not isinstance(unwrapped.kernel, JITFunction)
        self._read_layers()
        self._run_if_valid = self._screen.run_triton
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self.__module__ = function.__module__
        if self._is_interpreted:
            from . import interpreter  # noqa: F401  It must see the language before any launch.

    def _read_layers(self) -> None:
        unwrapped = unwrap(self._kernel)
        self._layers, self._writes = unwrapped.layers, Writes(unwrapped)

    def __setattr__(self, name: str, value: Any) -> None:
        """Attributes such as an autotuner's configs are the kernel's."""
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._kernel, name, value)
            self._read_layers()

    def __getattr__(self, name: str) -> Any:
        if name == "src":
            # Inductor's later compilations probe the kernel again, and pass over only this type.
            raise AttributeError(
                f"a compiler is about to use {self._name} without its guard. Put @sg.guard above "
                "@triton.autotune and @triton.heuristics, and guard no function that kernels call."
            )
        return getattr(object.__getattribute__(self, "_kernel"), name)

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
            result = self._run_if_valid(self._kernel, args, kwargs, grid)
            return self._run_unusual(grid, args, kwargs) if result is NotImplemented else result

        return launch

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if warmup:
            return self._kernel.run(*args, grid=grid, warmup=True, **kwargs)
        return self[grid](*args, **kwargs)

    def _record(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        from . import compiled

        compiled.record(self, grid, args, kwargs)

    def _tensors_written(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Of a call that is being traced, whose tensors have types and no memory."""
        call = Call(self._name, self._formals, args, kwargs, values.describe_on_paper)
        self._resolver.make_room(call)
        parameters = self._contract(call, self._proved_read_only(call)).parameters
        # A tensor that is declared as a scalar goes unchecked, and anything may be done with it.
        inputs = {each.name for each in parameters if each.role == Role.IN}
        return [values.tensor_in(leaf.value) for leaf in call.leaves() if leaf.name not in inputs]

    def _run_unusual(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            return self._kernel.run(*args, grid=grid, warmup=False, **kwargs)

        call = self._bind(args, kwargs)
        if any(fact is Other.TRACED for fact in call.facts()):
            return self._record(grid, args, kwargs)
        return self._launch_unusual(call, grid, None, start)

    def _read_only(self, call: Call) -> frozenset[str]:
        named = call.given()
        return self._writes.read_only(named | forecast(self._sources, named))

    def _rebuild(self, old: Any, new: Any) -> Any:
        return values.rebuild(old, new)

    def _device(self) -> int | Callable[[], int] | None:
        return None if self._is_interpreted else _current_gpu()
