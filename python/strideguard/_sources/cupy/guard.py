"""The guard of a CuPy RawKernel."""

import dataclasses
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import numpy as np

from ... import _core
from ..._arrays.libraries import describe, library_named, typed_like
from ..._core import Other
from ..._errors import InvalidArgument
from ..._guard.call import Call, Formal
from ..._guard.contract import Contract
from ..._guard.guard import Guard
from ..._guard.origins.copies import OwnCopy
from ..._guard.origins.flow import Launch
from ..._guard.origins.originals import Original, original_of
from ..._guard.origins.resolve import Judged, origins_of
from ..._guard.origins.sites import CallSite
from ..._guard.origins.values import Value, starred
from ..._guard.policy import Settings
from ..._guard.source import Args, Kwargs, Source, warn_of_unreadable
from .c_signature import CParameter, read_signature
from .ptx import compile_to_ptx


def _describe(value: Any) -> Any:
    # CuPy passes a NumPy array of one element by value, as a struct.
    return Other.OPAQUE if isinstance(value, np.ndarray | np.void) else describe(value)


def name_of(kernel: Any) -> str:
    return _core.source_name(kernel.name)  # An instance of a template has only its symbol.


class RawKernelSource(Source):
    """As in C++, the signature is the contract: `const float*` is a contiguous float32 input."""

    describe = staticmethod(_describe)
    none_is_safe = False

    def __init__(
        self,
        kernel: Any,
        parameters: Sequence[CParameter],
        contract: Contract,
        settings: Settings,
        *,
        infers: bool = False,
    ) -> None:
        self.parameters, self.declared = parameters, contract
        self.library = library_named("cupy")
        formals = [Formal(each.name, dtype=each.dtype) for each in parameters]
        super().__init__(name_of(kernel), formals, contract, settings, infers=infers)

    @classmethod
    def of(cls, kernel: Any, contract: Contract, settings: Settings) -> "RawKernelSource":
        signature = read_signature(kernel.code or "", name_of(kernel))
        if signature is None and not contract.declarations:
            raise InvalidArgument(
                f"the signature of {name_of(kernel)} is not in sight, so declare each of its "
                "parameters, in order"
            )
        parameters = signature or [CParameter(name) for name in contract.declarations]
        return cls(kernel, parameters, contract, settings)

    def typed(self, given: tuple[Any, ...], filled_in: dict[str, Any]) -> tuple[Any, ...]:
        """CuPy hands over the bits of a scalar unconverted: a Python float as a double."""
        left_out = self.parameters[len(given) :]
        for parameter in left_out:
            if parameter.name not in filled_in:
                raise TypeError(f"{self.name} got no value for {parameter.name!r}")
        values = (*given, *(filled_in[each.name] for each in left_out))
        return tuple(map(self._converted, self.parameters, values))

    def _converted(self, parameter: CParameter, value: Any) -> Any:
        if parameter.is_pointer or parameter.dtype is None:
            return value
        kind = np.dtype(parameter.dtype).type
        if type(value) is kind:
            return value
        whole = (int, np.integer, np.bool_)
        if not isinstance(
            value, whole if issubclass(kind, whole) else (*whole, float, complex, np.number)
        ):
            raise TypeError(
                f"{self.name} takes {parameter.name} as {parameter.dtype}, "
                f"and got {type(value).__name__}"
            )
        return kind(value)

    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        return frozenset(each.name for each in self.parameters if each.is_const)

    def rebuild(self, old: Any, new: Any) -> Any:
        return type(old)(new) if isinstance(old, np.integer) else typed_like(new, old)

    def device(self) -> Callable[[], int]:
        import cupy

        from ..._arrays.libraries.cupy import FIRST_GPU

        ordinal: Callable[[], int] = cupy.cuda.runtime.getDevice
        return (lambda: FIRST_GPU + ordinal()) if FIRST_GPU else ordinal


def _members_of_args(launch: Launch) -> Launch:
    """The kernel's arguments in `kernel(grid, block, args)`."""
    given = launch.keywords.get("args") or (*launch.args[2:], Value(is_unknown=True))[0]
    return dataclasses.replace(launch, args=[starred(given)], keywords={})


class JudgedRawKernelSource(RawKernelSource):
    """The kernel's PTX says what layouts it needs, as Triton's IR does."""

    def __init__(
        self, kernel: Any, plain: RawKernelSource, waivers: Sequence[str], architecture: str
    ) -> None:
        """Raises an error if there is no PTX, or if it cannot be read."""
        super().__init__(kernel, plain.parameters, plain.declared, plain.own_settings, infers=True)
        self._ptx = compile_to_ptx(kernel, architecture)
        self._waivers = waivers
        self._codes: dict[Any, _core.Code] = {}
        self.code(kernel, (0,) * len(self.formals), {})

    def code(self, kernel: Any, args: Args, kwargs: Kwargs) -> tuple[_core.Code, int, bool]:
        call = self.bind(args, kwargs)
        form = tuple(isinstance(leaf.stand_in, _core.View) for leaf in call.leaves())
        if form not in self._codes:
            self._codes[form] = self.code_of_ptx(self._ptx, kernel.name, call, self._waivers)
        return self._codes[form], 0, True

    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        proved = (name for each in self._codes.values() for name in each.read_only)
        return super().read_only(kernel, call).union(proved)

    def original_of(
        self, copy: OwnCopy, argument: Any, frame: FrameType, site: CallSite | None
    ) -> Original | None:
        return original_of(copy, argument, frame, site, has_layers=False)

    def origins(
        self,
        site: CallSite | None,
        frame: FrameType | None,
        is_direct: bool,
        args: Args,
        kwargs: Kwargs,
    ) -> Judged:
        call = self.bind(args, kwargs)
        return origins_of(
            site, frame, self.formals, call, is_direct=is_direct, added={}, pick=_members_of_args
        ).for_judge()


class RawKernelGuard(Guard):
    """sg.check() goes by the signature. A launch goes by the code, which it takes a GPU to find."""

    _source: RawKernelSource

    def __init__(self, kernel: Any, source: RawKernelSource, waivers: Sequence[str]) -> None:
        super().__init__(kernel, source)
        self._waivers = waivers
        self._launching: RawKernelSource | None = None

    def _source_of_launches(self) -> RawKernelSource:
        import cupy

        if self._launching is None:
            _ = self._kernel.kernel  # An error in the source is CuPy's to report.
            try:
                architecture = cupy.cuda.Device().compute_capability
                self._launching = JudgedRawKernelSource(
                    self._kernel, self._source, self._waivers, architecture
                )
            except Exception as error:
                warn_of_unreadable(self._source.name, "its signature is its contract", error)
                self._launching = self._source
        return self._launching

    def __call__(self, grid: Any, block: Any, args: Sequence[Any], **options: Any) -> None:
        def run(*given: Any, grid: Any, warmup: bool, **filled_in: Any) -> None:
            self._kernel(grid, block, self._source.typed(given, filled_in), **options)

        stream = options.pop("stream", None)
        if stream is not None:
            with stream:
                return self(grid, block, args, **options)
        self._source_of_launches().launch(
            self._kernel, run, tuple(args), {}, grid, block, True, None
        )
