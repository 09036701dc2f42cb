"""Triton kernels, with or without an autotuner and heuristics."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import torch
from triton.runtime.jit import JITFunction

from ... import _core
from ..._arrays.libraries import library_named
from ..._core import Other, Role
from ..._errors import Finding
from ..._guard import policy as _policy
from ..._guard.call import Call, Formal
from ..._guard.contract import Contract
from ..._guard.guard import Guard
from ..._guard.policy import Settings
from ..._guard.resolve import Resolver
from ..._watch import report as _report
from . import values
from .inspector import Inspector, NeedsRepair, RolesInDoubt, run_judged
from .layers import has_hooks, unwrap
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

    def __init__(
        self, kernel: Any, contract: Contract, settings: Settings, waived: Sequence[str] = ()
    ) -> None:
        self._kernel = kernel
        unwrapped = unwrap(kernel)
        function = unwrapped.kernel.fn
        infers = not contract.declarations and _core.can_read_ir()
        super().__init__(
            function.__name__,
            [_formal(each) for each in inspect.signature(function).parameters.values()],
            contract,
            settings,
            library=library_named("torch"),
            describe=values.describe,
            none_is_safe=True,
            any_layout=infers,
        )
        self._resolver.require_parameters(
            each.partition(".")[0] for each in waived if not set(each) & set("*?[")
        )
        self._inspector = Inspector(unwrapped.kernel, waived, self._policy) if infers else None
        self._key = str(self._identity)
        guards_by_key[self._key] = self
        self._declared = contract.declarations
        self._sources = sources_in(contract)
        self._is_interpreted = not isinstance(unwrapped.kernel, JITFunction)
        self._read_layers()
        self._run_if_valid = (
            self._interpret_if_valid if self._is_interpreted else self._screen.run_triton
        )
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
            judges = _report.bystander if self._inspector is None else self._inspector
            try:
                result = self._run_if_valid(self._kernel, args, kwargs, grid, judges)
            except RolesInDoubt:
                result = NotImplemented
            except NeedsRepair as raised:
                result = raised.with_traceback(None)
            if type(result) is NeedsRepair:
                return self._repair(result, grid, args, kwargs)
            return self._run_unusual(grid, args, kwargs) if result is NotImplemented else result

        return launch

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if warmup:
            return self._kernel.run(*args, grid=grid, warmup=True, **kwargs)
        return self[grid](*args, **kwargs)

    def _record(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        from .torch_compile import operator as compiled

        compiled.record(self, grid, args, kwargs)

    def _tensors_written(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Of a call that is being traced, whose tensors have types and no memory."""
        call = Call(self._name, self._formals, args, kwargs, values.describe_on_paper)
        self._resolver.make_room(call)
        parameters = self._contract(call, self._proved_read_only(call)).parameters
        # A tensor that is declared as a scalar goes unchecked, and anything may be done with it.
        inputs = {each.name for each in parameters if each.role == Role.IN}
        return [values.tensor_in(leaf.value) for leaf in call.leaves() if leaf.name not in inputs]

    def _judges_roles(self) -> bool:
        return self._inspector is not None and not has_hooks(self._kernel)

    def _policy(self) -> str:
        return _policy.merged(self._settings, _policy.current()).policy or _core.default_policy()

    def _start(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        judges = _report.bystander if self._inspector is None else self._inspector
        return run_judged(self._kernel, judges, grid, args, kwargs)

    def _interpret_if_valid(
        self,
        _kernel: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grid: Any,
        _judges: object,
    ) -> Any:
        passed = self._screen.passed(args, kwargs, grid, None)
        return NotImplemented if passed is None else self._start(grid, passed, kwargs)

    def _repair(
        self, need: NeedsRepair, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """From the top, so that autotuners and heuristics see the copies."""

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            try:
                return self._start(grid, args, kwargs)
            except NeedsRepair as still:
                raise still.refusal("this is so after the copies that were planned") from None

        call = self._bind(args, kwargs)
        return self._launch(call, grid, None, start, lambda contract: need.amended(contract, call))

    def _findings(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Finding]:
        """With no grid to judge by, a tensor that is not declared is to be contiguous."""
        if self._inspector is None:
            return super()._findings(args, kwargs)
        call = self._bind(args, kwargs)
        strict = Resolver(self._name, self._formals, Contract(), none_is_safe=True)
        return _core.check(strict.resolve(call, self._read_only(call)), call.facts())

    def _run_unusual(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            try:
                return self._start(grid, args, kwargs)
            except NeedsRepair as raised:
                need = raised.with_traceback(None)
            return self._repair(need, grid, args, kwargs)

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
