"""Triton kernels as a source, with or without autotuners and heuristics.

Only once every autotuner and heuristic has had its say is it known which code runs, so a launch is
judged just above the kernel itself. Its copies must come sooner, for the heuristics to see them.
So a kernel with such layers has two sources: one on top that looks ahead, and one below.
"""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType, MethodType
from typing import Any

import torch
from triton.runtime.jit import JITFunction, KernelInterface

from ... import _core, _slower
from ..._arrays.libraries import library_named
from ..._arrays.libraries.torch import FIRST_GPU
from ..._core import Other
from ..._errors import Finding
from ..._guard import omitted
from ..._guard.call import Call, Formal
from ..._guard.contract import Contract
from ..._guard.origins.copies import OwnCopy
from ..._guard.origins.heuristics import asks_for_strides
from ..._guard.origins.originals import Original, original_of
from ..._guard.origins.resolve import Added, Judged, origins_of
from ..._guard.origins.sites import CallSite, variables_of
from ..._guard.policy import Settings
from ..._guard.resolve import Resolver, is_glob
from ..._guard.source import Args, Kwargs, Source, warn_of_unreadable
from . import direct, layers, values
from .code import CodeReader, compile_for
from .compiler import Compilation, compilable
from .writes import Writes

_TOKEN = ""  # A keyword that no kernel has. Its value only tells specialisations apart.


def _formals(kernel: Any) -> list[Formal]:
    constants = {each.name for each in compilable(kernel).params if each.is_constexpr}
    return [
        Formal(
            name,
            Other.OMITTED if each.default is each.empty else each.default,
            is_variadic=each.kind is each.VAR_POSITIONAL,
            is_constant=name in constants,
        )
        for name, each in inspect.signature(kernel.fn).parameters.items()
    ]


@functools.cache
def _current_gpu() -> int | Callable[[], int] | None:
    """Most jobs see one GPU, and then need not ask at each launch."""
    count = torch.cuda.device_count()
    if count <= 1:
        return FIRST_GPU if count else None
    ordinal: Callable[[], int] = torch.cuda.current_device
    return (lambda: FIRST_GPU + ordinal()) if FIRST_GPU else ordinal


def _as_layers_see(kwargs: Kwargs, grid: Any) -> Kwargs:
    return kwargs | {"grid": grid, "warmup": False}


def _compiles(kernel: Any, args: Args, kwargs: Kwargs) -> bool:
    with suppress(Exception):
        return compile_for(layers.innermost(kernel), args, kwargs) is not None
    return False


def _added_by_wrappers(launching: FrameType | None) -> Added:
    """The keywords of each autotuner's configs, in a library's own wrappers on the stack."""
    added: Added = {}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame is launching:
            break
        wrapper = variables_of(frame).get("self") if frame.f_code.co_name == "run" else None
        while isinstance(wrapper, KernelInterface) and not isinstance(wrapper, JITFunction):
            for config in getattr(wrapper, "configs", ()):
                added |= dict.fromkeys(config.kwargs)
            wrapper = getattr(wrapper, "fn", None)
    return added


class TritonSource(Source):
    library = library_named("torch")
    is_torch = True
    describe = staticmethod(values.describe)
    none_is_safe = True
    # The class whose run() gets the calls, if it is not the kernel's own.
    compiles_as: type[Any] | None = None

    def __init__(
        self,
        kernel: Any,
        contract: Contract,
        settings: Settings,
        waivers: Sequence[str] = (),
        above: "TritonSource | None" = None,
    ) -> None:
        unwrapped = layers.unwrap(kernel)
        self.layers, inner, _ = unwrapped
        function, formals = inner.fn, _formals(inner)
        self.kernel_id, self.declared, self.waivers = id(inner), contract, waivers
        self.defined_at = (function.__code__.co_filename, function.__code__.co_firstlineno)
        self.left_out = omitted.left_out_of(contract)
        self.has_heuristics = any(layer.heuristics for layer in self.layers)
        self._layers_act_first: bool = (
            above._layers_act_first if above else layers.may_act_first(kernel)
        )
        self._is_interpreted = not isinstance(inner, JITFunction)
        if not self._is_interpreted:
            direct.turn_on()
        self._infers = _core.can_read_ir()
        self._writes = Writes(unwrapped)
        self._numbers: dict[Any, int] = {}
        self._why_unreadable: str | None = None
        self.has_hooks = layers.has_hooks(kernel)
        constants = {each.name for each in formals if each.is_constant}
        self._constants_left_out = [each for each in self.left_out if each.name in constants]
        # What the layers add is worked out again from the copies, so it cannot go stale.
        added = [(*layer.configs, layer.heuristics) for layer in (above or self).layers]
        # A heuristic that asks for a stride may be how the kernel gets it.
        self._added: Added = {
            name: heuristic
            for layer in (above or self).layers
            for name, heuristic in layer.heuristics.items()
            if self._infers and asks_for_strides(heuristic)
        }
        varies = self.has_heuristics or bool(self._constants_left_out)
        super().__init__(
            function.__name__,
            formals,
            contract,
            settings,
            infers=self._infers,
            forecasts=bool(self.layers) if self._infers else varies,
            scalars=[
                name
                for layer in added
                for each in layer
                for name in each
                if name not in self._added
            ],
            identity=above.identity if above else 0,
        )
        self.resolver.require_parameters(
            each.partition(".")[0] for each in waivers if not is_glob(each)
        )
        self.below = None
        if self._infers and self.layers:
            self.below = TritonSource(inner, contract, settings, waivers, above=self)
            inner.run = MethodType(layers.run_below, inner)

    def findings(self, kernel: Any, args: Args, kwargs: Kwargs) -> list[Finding]:
        """With no grid to judge by, a tensor that is not declared is to be contiguous."""
        call = self.bind(args, kwargs)
        strict = Resolver(self.name, self.formals, self.declared, none_is_safe=True)
        return _core.check(strict.resolve(call, self.read_only(kernel, call)), call.facts())

    def roles(self, kernel: Any, args: Args, kwargs: Kwargs, grid: Any = None) -> _core.Contract:
        return super().roles(kernel, args, _as_layers_see(kwargs, grid))

    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        named = call.given()
        named.pop(_TOKEN, None)
        named |= omitted.forecast(self.left_out, named)
        return self._writes.read_only(layers.innermost(kernel), named)

    def rebuild(self, old: Any, new: Any) -> Any:
        return values.rebuild(old, new)

    def device(self) -> int | Callable[[], int] | None:
        return None if self._is_interpreted else _current_gpu()

    def identify(self, value: Any) -> int:
        return self._numbers.setdefault(values.compiled_for(value), len(self._numbers))

    def of_innermost(self, kernel: Any) -> "TritonSource":
        """The source for launches that pass by the layers."""
        return TritonSource(kernel, self.declared, self.own_settings, self.waivers, above=self)

    def original_of(
        self, copy: OwnCopy, argument: Any, frame: FrameType, site: CallSite | None
    ) -> Original | None:
        return original_of(copy, argument, frame, site, has_layers=self._layers_act_first)

    def origins(
        self,
        site: CallSite | None,
        frame: FrameType | None,
        is_direct: bool,
        args: Args,
        kwargs: Kwargs,
    ) -> Judged:
        call = self.bind(args, kwargs)
        added = self._added if is_direct else self._added | _added_by_wrappers(frame)
        return origins_of(
            site, frame, self.formals, call, is_direct=is_direct, added=added
        ).for_judge()

    def looks_ahead(self) -> bool:
        """Whether a launch has to be decided before the layers see it."""
        if self._layers_act_first or self.declared.declarations:
            return True
        return (self.settings()[0] or _core.default_policy()) == "copy"

    def forecast(
        self, kernel: Any, args: Args, kwargs: Kwargs, grid: Any, before: Kwargs | None
    ) -> Kwargs:
        """The keywords with what the layers will add. `before` is this for the call uncopied."""
        if before is not None and self._infers and not self.has_heuristics:
            return before | kwargs
        try:
            if not self._infers:
                # A contract is checked before the layers, so they matter only to the roles.
                named = self.bind(args, _as_layers_see(kwargs, grid), lambda _: None).given()
                constants = omitted.forecast(self._constants_left_out, named)
                named |= omitted.forecast(self.left_out, named)
                return kwargs | {_TOKEN: f"{constants} {self._writes.what_layers_add(named)}"}
            for whole, is_sure in layers.forecasts(kernel, args, _as_layers_see(kwargs, grid)):
                del whole["grid"], whole["warmup"]
                # An autotuner passes over a config that does not compile.
                if is_sure or self._is_interpreted or _compiles(kernel, args, whole):
                    return whole
        except Exception:  # The launch itself will raise it, from the layer that it belongs to.
            pass
        return kwargs

    def code(self, kernel: Any, args: Args, kwargs: Kwargs) -> tuple[_core.Code | None, int, bool]:
        """The code that the call would run, and the id() of what run() should then return.

        Last comes whether that answer lasts. A launch that fails to compile may succeed next time.
        """
        kernel, call, compiled = layers.innermost(kernel), self.bind(args, kwargs), None
        reader = CodeReader(kernel, call, self.trust(call, self.waivers))
        if not self._is_interpreted:
            try:
                compiled = compile_for(kernel, args, kwargs, self.compiles_as)
            except Exception:  # The launch itself will raise it.
                return None, 0, bool(self.layers)
        try:
            if self._is_interpreted:
                return reader.of(Compilation.of_call(kernel, args, kwargs)), 0, True
            names = {each.name for each in self.formals}
            options = {name: each for name, each in kwargs.items() if name not in names}
            return reader.of_compiled(compiled, options), 0 if self.layers else id(compiled), True
        except Exception as error:
            if self.layers:  # The source below will meet it too.
                return None, 0, True
            return self._unreadable(reader, error), 0, True

    def _unreadable(self, reader: CodeReader, error: Exception) -> _core.Code:
        if self._why_unreadable is None:
            outcome = "its bounds go unchecked, and its tensors have to be contiguous or declared"
            self._why_unreadable = warn_of_unreadable(self.name, outcome, error)
        code = reader.unreadable("the kernel's code cannot be read")
        if _core.has_journal():
            reason = f"its IR cannot be read ({self._why_unreadable})"
            self._rows[code.serial] = self.unjudged_row(reason)
        return code

    def note_other_code(self) -> None:
        _slower.note(
            f"Triton ran other code for {self.name} than it had compiled for such a call before",
            "its code is looked up again whenever that happens, which is slower",
        )
