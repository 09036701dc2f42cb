import math
import sys
from collections.abc import Sequence
from typing import Any

from ... import _core
from ..._core import HOST, View
from .base import Library

_ON_A_GPU = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged.
_LEGACY_DEFAULT_STREAM = 1


def lend(array: Any, stream: int) -> View:
    """Through DLPack, which makes the array ready for work on that stream."""
    is_on_gpu = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _ON_A_GPU
    # The exchange API orders nothing between streams.
    if not is_on_gpu and (view := _core.exchanged_view(array)) is not None:
        return view
    keywords = {"stream": stream or _LEGACY_DEFAULT_STREAM} if is_on_gpu else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **keywords)
    except TypeError:
        capsule = array.__dlpack__(**keywords)
    return _core.capsule_view(capsule)


class Dlpack(Library):
    """For any other array. Results are views of our own, until finish() hands them over."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def view(self, array: Any) -> View:
        return array if isinstance(array, View) else lend(array, 0)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> View:
        # An empty buffer would have no address, which some libraries will not take.
        size = max(math.prod(shape) * _core.itemsize(dtype), 1)
        memory = _core.allocate(size, device)
        strides = _core.contiguous_strides(shape)
        return self.over(memory, View(memory.address, dtype, shape, strides, memory.device))

    def over(self, memory: View, view: View) -> View:
        return View(view.address, view.dtype, view.shape, view.strides, view.device, owner=memory)

    def finish(self, array: View) -> Any:
        if array.device != HOST:
            _core.synchronize(0)  # Its new owner's stream is not known.
        result = _core.to_dlpack(array)
        if hasattr(self._model, "__array_namespace__"):
            namespace = self._model.__array_namespace__()
        else:
            namespace = sys.modules.get(type(self._model).__module__.partition(".")[0])
        for home in (namespace, type(self._model)):
            if hasattr(home, "from_dlpack"):
                return home.from_dlpack(result)
        return result
