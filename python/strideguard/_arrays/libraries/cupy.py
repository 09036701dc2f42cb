from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy

from ... import _core
from ..._core import View
from .base import Library, byte_strides, element_strides
from .words import as_words


class Cupy(Library):
    def view(self, array: Any) -> View:
        memory = array.data.mem
        # Memory that CuPy was lent has a size that it has only worked out, or none.
        is_own = isinstance(memory, cupy.cuda.memory.PooledMemory | cupy.cuda.Memory)
        return View(
            array.data.ptr,
            array.dtype.name,
            array.shape,
            element_strides(array),
            array.data.device_id,
            storage=(memory.ptr, memory.size) if is_own else None,
        )

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        return cupy.empty(tuple(shape), dtype)

    def scratch(self, size: int, device: int) -> Any:
        if not self.is_capturing(device):
            return super().scratch(size, device)
        # CuPy's pool would hand them out again while the graph lives. These are the graph's own.
        return cupy.ndarray((size,), "uint8", cupy.cuda.malloc_async(size))

    def over(self, memory: Any, view: View) -> Any:
        pointer = memory.data + (view.address - memory.data.ptr)
        return cupy.ndarray(view.shape, view.dtype, pointer, byte_strides(view))

    def on(self, device: int) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = cupy.cuda.Device(device)
        return context

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def is_capturing(self, device: int) -> bool:
        stream = cupy.cuda.get_current_stream(device)
        return bool(stream.ptr and stream.is_capturing())

    def copy(self, destination: View, source: View) -> None:
        target, values = (cupy.from_dlpack(_core.to_dlpack(each)) for each in (destination, source))
        cupy.copyto(target, values, casting="unsafe")

    def copy_changes(self, destination: View, source: View, baseline: View) -> None:
        target, now, before = (
            cupy.from_dlpack(_core.to_dlpack(each))
            for each in as_words(destination, source, baseline)
        )
        cupy.copyto(target, now, where=(now != before).any(-1, keepdims=True))
