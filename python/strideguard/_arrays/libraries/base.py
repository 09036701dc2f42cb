import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ... import _core
from ..._core import View
from ..._errors import InvalidArgument
from ..devices import no_kernels
from .opaque import is_opaque


class Library(ABC):
    """What strideguard needs of an array library. A device is a number, as in devices.py."""

    @abstractmethod
    def view(self, array: Any) -> View:
        """It does not keep the array alive."""

    @abstractmethod
    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        """A contiguous array, from the library's own allocator and on its current stream."""

    @abstractmethod
    def over(self, memory: Any, view: View) -> Any:
        """The array that a view describes, given the array of bytes that it lies in."""

    def typed_like(self, array: Any, model: Any) -> Any:
        """An array from empty() or over() that stands for the model, with the model's own dtype if
        that is opaque to strideguard."""
        is_carried = array.dtype != model.dtype and is_opaque(self.view(model).dtype)
        return array.view(model.dtype) if is_carried else array

    def scratch(self, size: int, device: int) -> Any:
        """Bytes that nobody keeps after the call. A graph that is being captured must keep them."""
        return self.empty([size], "uint8", device)

    def readable(self, array: Any) -> Any:
        """The array, or a copy if a reduction could not read it as it is."""
        return array

    def finish(self, array: Any) -> Any:
        """What the caller gets of an array from empty() that has been filled."""
        return array

    def is_followed(self, arrays: Sequence[Any]) -> bool:
        """Whether the library has to see an operation on them, to differentiate or record it."""
        return False

    def is_recording(self) -> bool:
        """Whether a tracer is making a graph, to be run later on other arrays."""
        return False

    def on(self, device: int) -> AbstractContextManager[object]:
        """Makes the device the current one."""
        return nullcontext()

    def stream(self, device: int) -> int:
        return 0

    def wait(self, device: int) -> None:
        """For the work on a GPU's current stream."""
        if not _core.has_own_kernels(device):
            raise no_kernels("read an array of this library", device)
        with self.on(device):
            _core.synchronize(self.stream(device))

    def is_capturing(self, device: int) -> bool:
        return False

    def assign(self, destination: View, source: View, baseline: View | None = None) -> None:
        """Copies on the current stream. With a baseline, it stores only what differs from that."""
        device = destination.device
        with self.on(device):
            is_ours = _core.has_own_kernels(device)
            if baseline is None and is_ours:
                _core.copy(destination, source, self.stream(device))
            elif baseline is None:
                self.copy(destination, source)
            elif is_ours:
                _core.copy_changes(destination, source, baseline, self.stream(device))
            else:
                self.copy_changes(destination, source, baseline)

    def copy(self, destination: View, source: View) -> None:
        """On a GPU that strideguard's own kernels cannot use. This raises the reason."""
        raise no_kernels("copy an array of this library", destination.device)

    def copy_changes(self, destination: View, source: View, baseline: View) -> None:
        """As copy(), but it stores only the elements whose bits differ from the baseline's."""
        raise no_kernels("write back to an array of this library", destination.device)

    def fetch(self, source: View) -> bytes:
        """What a view of bytes on a GPU holds, once the current stream's work is done."""
        with self.on(source.device):
            if not _core.has_own_kernels(source.device):
                return self.to_host(source)
            host, stream = bytearray(source.shape[0]), self.stream(source.device)
            address = ctypes.addressof(ctypes.c_char.from_buffer(host))
            _core.copy(View(address, "uint8", source.shape, [1], _core.HOST), source, stream)
            _core.synchronize(stream)
            return bytes(host)

    def to_host(self, source: View) -> bytes:
        """As fetch(), on a GPU that strideguard's own kernels cannot use."""
        raise no_kernels("read an array of this library", source.device)


def element_strides(array: Any) -> list[int]:
    """Of an array whose strides count bytes."""
    if array.size and any(
        size > 1 and stride % array.itemsize
        for size, stride in zip(array.shape, array.strides, strict=True)
    ):
        raise InvalidArgument(
            f"strides of {array.strides} bytes are no whole numbers of {array.dtype} elements"
        )
    return [stride // array.itemsize for stride in array.strides]


def byte_strides(view: View) -> tuple[int, ...]:
    return tuple(stride * view.itemsize for stride in view.strides)
