"""One compiled version of a Numba kernel, whose arguments are laid flat as Numba passes them.

Numba compiles a kernel for the layout of each array, so no layout can be misread, and there is
nothing to repair. What is left to judge is bounds, overlap and races.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ... import _core
from ..._arrays.libraries import describe
from ..._arrays.libraries.dlpack import Dlpack
from ..._arrays.libraries.opaque import name_of_numpy_dtype
from ..._core import OriginKind, Other, View
from ..._errors import InvalidArgument
from ..._guard.call import Call, Formal
from ..._guard.contract import Contract
from ..._guard.declare import tensor
from ..._guard.origins.resolve import Judged, Lasts, Origin
from ..._guard.policy import Settings
from ..._guard.source import Args, Kwargs, Source

_UNKNOWN = object()


def _is_a(kind: Any, name: str) -> bool:
    """Numba and its CUDA target each have their own classes for types."""
    return any(each.__name__ == name for each in type(kind).__mro__)


def _layout_of(array: Any) -> tuple[int, np.dtype[Any], tuple[int, ...], tuple[int, ...]]:
    """The address, the dtype, the shape, and the strides in bytes."""
    interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    dense = (each * dtype.itemsize for each in _core.contiguous_strides(shape))
    return interface["data"][0] or 0, dtype, shape, tuple(interface.get("strides") or dense)


def laid_flat(name: str, kind: Any, value: Any, device: int) -> Iterator[tuple[str, Any]]:
    """The name and the value of each parameter of the PTX that one argument becomes."""
    if _is_a(kind, "Array"):
        address, dtype, shape, strides = _layout_of(value)
        view: object = _UNKNOWN
        if not any(each % dtype.itemsize for each in strides):
            where = device if hasattr(value, "__cuda_array_interface__") else _core.HOST
            with suppress(InvalidArgument):  # Such as for records of 12 bytes.
                steps = [each // dtype.itemsize for each in strides]
                view = View(address, name_of_numpy_dtype(dtype), shape, steps, where)
        sizes = {"meminfo": 0, "parent": 0, "size": int(np.prod(shape)), "itemsize": dtype.itemsize}
        yield from ((f"{name}.{key}", each) for key, each in sizes.items())
        yield name, view
        yield from ((f"{name}.shape[{axis}]", each) for axis, each in enumerate(shape))
        yield from ((f"{name}.strides[{axis}]", each) for axis, each in enumerate(strides))
    elif _is_a(kind, "BaseTuple"):
        for index, (its_kind, member) in enumerate(zip(kind, value, strict=True)):
            yield from laid_flat(f"{name}[{index}]", its_kind, member, device)
    elif _is_a(kind, "Complex"):
        yield from ((f"{name}.{part}", _UNKNOWN) for part in ("real", "imag"))
    else:
        yield name, int(value) if _is_a(kind, "Integer") or _is_a(kind, "Boolean") else _UNKNOWN


def _describe(value: Any) -> Any:
    if isinstance(value, View):
        return value
    return Other.OPAQUE if value is _UNKNOWN else describe(value)


class NumbaSource(Source):
    describe = staticmethod(_describe)
    none_is_safe = False

    def __init__(
        self,
        name: str,
        ptx: str,
        flat: Sequence[tuple[str, Any]],
        settings: Settings,
        waivers: Sequence[str],
        device: Callable[[], int],
    ) -> None:
        """Raises a strideguard error if the PTX cannot be read."""
        self.library, self._device = Dlpack(None), device
        # Numba copies an array of the host to the GPU, and back.
        anyhow = tensor(layout="strided", memory=["peer", "host"])
        arrays = {key: anyhow for key, each in flat if isinstance(each, View)}
        formals = [Formal(key) for key, _ in flat]
        super().__init__(name, formals, Contract(**arrays), settings, infers=True)
        call = self.bind(tuple(each for _, each in flat), {})
        self._code = self.code_of_ptx(ptx, "", call, waivers)

    def read_only(self, kernel: Any, call: Call) -> frozenset[str]:
        return frozenset(self._code.read_only)

    def rebuild(self, old: Any, new: Any) -> Any:
        return new

    def device(self) -> Callable[[], int]:
        return self._device

    def code(self, kernel: Any, args: Args, kwargs: Kwargs) -> tuple[_core.Code, int, bool]:
        return self._code, 0, True

    def origins(self, *_: Any) -> Judged:
        plain = (Origin(OriginKind.NO_STRIDE),) * len(self.formals)
        return _core.Origins(plain), Lasts.ALWAYS, False, []
