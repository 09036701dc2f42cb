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
from .c_signature import CParameter, read_signature


def _describe(value: Any) -> Any:
    # CuPy passes a NumPy array of one element by value, as a struct.
    return Other.OPAQUE if isinstance(value, np.ndarray | np.void) else describe(value)


class RawKernelGuard(Guard):
    """As in C++, the signature is the contract: `const float*` is a contiguous float32 input."""

    def __init__(self, kernel: Any, contract: Contract, settings: Settings) -> None:
        self._kernel = kernel
        signature = read_signature(kernel.code or "", kernel.name)
        if signature is None and not contract.declarations:
            raise InvalidArgument(
                f"the signature of {kernel.name} is not in sight, so declare each of its "
                "parameters, in order"
            )
        self._signature = signature or [CParameter(name) for name in contract.declarations]
        super().__init__(
            kernel.name,
            [Formal(each.name, dtype=each.dtype) for each in self._signature],
            contract,
            settings,
            library=library_named("cupy"),
            describe=_describe,
            none_is_safe=False,
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_kernel"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Attributes such as max_dynamic_shared_size_bytes are the kernel's."""
        target = self if name.startswith("_") else self._kernel
        object.__setattr__(target, name, value)

    def __call__(self, grid: Any, block: Any, args: Sequence[Any], **options: Any) -> None:
        def start(given: tuple[Any, ...], filled_in: dict[str, Any]) -> None:
            self._kernel(grid, block, self._typed(given, filled_in), **options)

        stream = options.pop("stream", None)
        if stream is not None:
            with stream:
                return self(grid, block, args, **options)
        filled_in: dict[str, Any] = {}
        passed = self._screen.passed(tuple(args), filled_in, grid, block)
        if passed is None:
            self._launch_unusual(self._bind(tuple(args), {}), grid, block, start)
        else:
            start(passed, filled_in)

    def _typed(self, given: tuple[Any, ...], filled_in: dict[str, Any]) -> tuple[Any, ...]:
        """CuPy hands over the bits of a scalar unconverted: a Python float as a double."""
        left_out = self._signature[len(given) :]
        for parameter in left_out:
            if parameter.name not in filled_in:
                raise TypeError(f"{self._name} got no value for {parameter.name!r}")
        values = (*given, *(filled_in[each.name] for each in left_out))
        return tuple(map(self._converted, self._signature, values))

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
                f"{self._name} takes {parameter.name} as {parameter.dtype}, "
                f"and got {type(value).__name__}"
            )
        return kind(value)

    def _read_only(self, call: Call) -> frozenset[str]:
        return frozenset(each.name for each in self._signature if each.is_const)

    def _rebuild(self, old: Any, new: Any) -> Any:
        return type(old)(new) if isinstance(old, np.integer) else new

    def _device(self) -> Callable[[], int]:
        import cupy

        current: Callable[[], int] = cupy.cuda.runtime.getDevice
        return current
