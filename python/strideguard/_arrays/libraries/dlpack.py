import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ... import _core
from ..._core import HOST, View
from ..devices import no_kernels
from .base import Library
from .opaque import is_opaque

_CPU, _CUDA, _ROCM, _CUDA_MANAGED = 1, 2, 10, 13  # Values of DLDeviceType.
# What __dlpack__ calls the default stream of each kind of GPU.
_DEFAULT_STREAMS = {_CUDA: 1, _CUDA_MANAGED: 1, _ROCM: 0}


def lend(array: Any, stream: int) -> View:
    """Through DLPack, which makes the array ready for work on that stream."""
    kind, ordinal = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (_CPU, 0)
    is_on_gpu = kind in _DEFAULT_STREAMS
    # The exchange API orders nothing between streams.
    if not is_on_gpu and (view := _core.exchanged_view(array)) is not None:
        return view
    keywords = {"stream": stream or _DEFAULT_STREAMS[kind]} if is_on_gpu else {}
    # A default stream is that of the current GPU, and PyTorch lends no tensor of another.
    with _core.OnGpu(ordinal if kind == _CUDA else HOST):
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **keywords)
        except TypeError:
            capsule = array.__dlpack__(**keywords)
    return _core.capsule_view(capsule)


class Dlpack(Library):
    """For any other array. Results are views of our own, until finish() hands them over."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._type_from: View | None = None  # It has DLPack's type for a result of opaque bits.

    def view(self, array: Any) -> View:
        return array if isinstance(array, View) else lend(array, 0)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> View:
        if not _core.has_own_kernels(device):
            raise no_kernels("make an array of this library", device)
        # An empty buffer would have no address, which some libraries will not take.
        size = max(math.prod(shape) * _core.itemsize(dtype), 1)
        memory = _core.allocate(size, device)
        strides = _core.contiguous_strides(shape)
        return self.over(memory, View(memory.address, dtype, shape, strides, memory.device))

    def over(self, memory: View, view: View) -> View:
        return View(view.address, view.dtype, view.shape, view.strides, view.device, owner=memory)

    def typed_like(self, array: View, model: Any) -> View:
        if is_opaque(array.dtype):
            self._type_from = self.view(model)
        return array

    def on(self, device: int) -> AbstractContextManager[object]:
        return _core.OnGpu(device)

    def finish(self, array: View) -> Any:
        if array.device != HOST:
            _core.synchronize(0)  # Its new owner's stream is not known.
        result = _core.to_dlpack(array, self._type_from)
        if hasattr(self._model, "__array_namespace__"):
            namespace = self._model.__array_namespace__()
        else:
            namespace = sys.modules.get(type(self._model).__module__.partition(".")[0])
        for home in (namespace, type(self._model)):
            if hasattr(home, "from_dlpack"):
                return home.from_dlpack(result)
        return result
