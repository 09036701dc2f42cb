"""The guard of a CuPy RawKernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays.libraries import describe, library_named
from ..._core import Other
from ..._errors import InvalidArgument
from ..._guard.call import Call, Formal
from ..._guard.contract import Contract
from ..._guard.guard import Guard
from ..._guard.policy import Settings
from ..._guard.source import Source
from .c_signature import CParameter, read_signature


def _describe(value: Any) -> Any:
    # CuPy passes a NumPy array of one element by value, as a struct.
    return Other.OPAQUE if isinstance(value, np.ndarray | np.void) else describe(value)


class RawKernelSource(Source):
    """As in C++, the signature is the contract: `const float*` is a contiguous float32 input."""

    describe = staticmethod(_describe)
    none_is_safe = False

    def __init__(self, kernel: Any, contract: Contract, settings: Settings) -> None:
        signature = read_signature(kernel.code or "", kernel.name)
        if signature is None and not contract.declarations:
            raise InvalidArgument(
                f"the signature of {kernel.name} is not in sight, so declare each of its "
                "parameters, in order"
            )
        self._parameters = signature or [CParameter(name) for name in contract.declarations]
        self.library = library_named("cupy")
        formals = [Formal(each.name, dtype=each.dtype) for each in self._parameters]
        super().__init__(kernel.name, formals, contract, settings)

    def typed(self, given: tuple[Any, ...], filled_in: dict[str, Any]) -> tuple[Any, ...]:
        """CuPy hands over the bits of a scalar unconverted: a Python float as a double."""
        left_out = self._parameters[len(given) :]
        for parameter in left_out:
            if parameter.name not in filled_in:
                raise TypeError(f"{self.name} got no value for {parameter.name!r}")
        values = (*given, *(filled_in[each.name] for each in left_out))
        return tuple(map(self._converted, self._parameters, values))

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
        return frozenset(each.name for each in self._parameters if each.is_const)

    def rebuild(self, old: Any, new: Any) -> Any:
        return type(old)(new) if isinstance(old, np.integer) else new

    def device(self) -> Callable[[], int]:
        import cupy

        current: Callable[[], int] = cupy.cuda.runtime.getDevice
        return current


class RawKernelGuard(Guard):
    _source: RawKernelSource

    def __call__(self, grid: Any, block: Any, args: Sequence[Any], **options: Any) -> None:
        def run(*given: Any, grid: Any, warmup: bool, **filled_in: Any) -> None:
            self._kernel(grid, block, self._source.typed(given, filled_in), **options)

        stream = options.pop("stream", None)
        if stream is not None:
            with stream:
                return self(grid, block, args, **options)
        self._source.launch(self._kernel, run, tuple(args), {}, grid, block, True, None)
