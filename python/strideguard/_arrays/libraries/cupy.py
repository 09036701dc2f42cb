from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy

from ... import _core
from ..._core import View
from ..devices import first_gpu, ordinal_of
from .base import Library, byte_strides, element_strides
from .opaque import carrier_of, name_of_numpy_dtype
from .words import as_words

FIRST_GPU = first_gpu(is_rocm=cupy.cuda.runtime.is_hip)


def _array_of(view: View) -> Any:
    return cupy.from_dlpack(_core.to_dlpack(view))


class Cupy(Library):
    def view(self, array: Any) -> View:
        memory = array.data.mem
        # Memory that CuPy was lent has a size that it has only worked out, or none.
        is_own = isinstance(memory, cupy.cuda.memory.PooledMemory | cupy.cuda.Memory)
        return View(
            array.data.ptr,
            name_of_numpy_dtype(array.dtype),
            array.shape,
            element_strides(array),
            FIRST_GPU + array.data.device_id,
            storage=(memory.ptr, memory.size) if is_own else None,
        )

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        with self.on(device):
            return cupy.empty(tuple(shape), carrier_of(dtype))

    def scratch(self, size: int, device: int) -> Any:
        if not self.is_capturing(device):
            return super().scratch(size, device)
        # CuPy's pool would hand them out again while the graph lives. These are the graph's own.
        return cupy.ndarray((size,), "uint8", cupy.cuda.malloc_async(size))

    def over(self, memory: Any, view: View) -> Any:
        pointer = memory.data + (view.address - memory.data.ptr)
        return cupy.ndarray(view.shape, carrier_of(view.dtype), pointer, byte_strides(view))

    def on(self, device: int) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = cupy.cuda.Device(ordinal_of(device))
        return context

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(ordinal_of(device)).ptr)

    def wait(self, device: int) -> None:
        with self.on(device):
            cupy.cuda.get_current_stream().synchronize()

    def is_capturing(self, device: int) -> bool:
        stream = cupy.cuda.get_current_stream(ordinal_of(device))
        return bool(stream.ptr and stream.is_capturing())

    def copy(self, destination: View, source: View) -> None:
        views = (destination, source)
        is_bitwise = destination.dtype == source.dtype
        target, values = map(_array_of, as_words(*views) if is_bitwise else views)
        cupy.copyto(target, values, casting="unsafe")

    def copy_changes(self, destination: View, source: View, baseline: View) -> None:
        target, now, before = map(_array_of, as_words(destination, source, baseline))
        cupy.copyto(target, now, where=(now != before).any(-1, keepdims=True))

    def to_host(self, source: View) -> bytes:
        return bytes(_array_of(source).tobytes())
