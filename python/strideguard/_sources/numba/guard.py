"""The guard of a Numba kernel."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from numba import cuda

from ..._errors import Finding
from ..._guard.guard import Guard
from ..._guard.policy import Settings
from ..._guard.source import Args, Kwargs, warn_of_unreadable
from .source import NumbaSource, laid_flat


def _current_device() -> int:
    return int(cuda.get_current_device().id)


class NumbaGuard(Guard):
    """It has a source for each version that Numba compiles, and none of its own."""

    def __init__(self, kernel: Any, settings: Settings, waivers: Sequence[str]) -> None:
        self._kernel, self._settings, self._waivers = kernel, settings, waivers
        self._names = list(inspect.signature(kernel.py_func).parameters)
        self._sources: dict[Any, NumbaSource | None] = {}

    def __repr__(self) -> str:
        return f"<guarded kernel {self._kernel.py_func.__name__}>"

    def _findings(self, args: Args, kwargs: Kwargs) -> list[Finding]:
        raise TypeError("a Numba kernel has no contract for sg.check; only its launches are judged")

    def __getitem__(self, config: tuple[Any, ...]) -> Callable[..., None]:
        configured = self._kernel[config]
        return lambda *args: self._launch(configured, args)

    def forall(self, count: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
        """As Numba's, but with 256 threads to a block unless `tpb` says otherwise."""
        threads = tpb or 256
        if count <= 0:
            return self._kernel.forall(count)
        return self[-(-count // threads), threads, stream, sharedmem]

    def _types_of(self, args: Args) -> tuple[Any, ...]:
        kernel = self._kernel
        if not kernel._can_compile and len(kernel.overloads) == 1:
            return tuple(next(iter(kernel.overloads)))
        return tuple(kernel.typeof_pyval(each) for each in args)

    def _launch(self, configured: Any, args: Args) -> None:
        # With the wrong number of arguments, Numba says what is wrong.
        source, values = self._described(args) if len(args) == len(self._names) else (None, ())
        if source is None:
            configured(*args)
            return
        grid, block = configured.griddim, configured.blockdim
        source.launch(
            self._kernel, lambda *_, **__: configured(*args), values, {}, grid, block, False, None
        )

    def _described(self, args: Args) -> tuple[NumbaSource | None, Args]:
        """The source for a call, if its code can be read, and the arguments laid flat."""
        types, device = self._types_of(args), _current_device()
        flat = [
            each
            for given in zip(self._names, types, args, strict=True)
            for each in laid_flat(*given, device)
        ]
        key = (types, tuple(type(each) for _, each in flat))
        if key not in self._sources:
            self._sources[key] = self._source_for(types, flat)
        return self._sources[key], tuple(each for _, each in flat)

    def _source_for(
        self, types: tuple[Any, ...], flat: list[tuple[str, Any]]
    ) -> NumbaSource | None:
        kernel, name = self._kernel, self._kernel.py_func.__name__
        if types not in kernel.overloads and kernel._can_compile:
            kernel.compile(types)
        try:
            ptx = kernel.inspect_asm(types)
            source = NumbaSource(name, ptx, flat, self._settings, self._waivers, _current_device)
        except Exception as error:
            warn_of_unreadable(name, "it is launched unchecked", error)
            return None
        code = kernel.py_func.__code__
        source.defined_at = (code.co_filename, code.co_firstlineno)
        return source
