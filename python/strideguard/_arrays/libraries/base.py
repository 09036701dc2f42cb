from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ... import _core
from ..._core import View
from ..._errors import CudaError, InvalidArgument


class Library(ABC):
    """What strideguard needs of an array library. A device is a GPU's ordinal, or _core.HOST."""

    @abstractmethod
    def view(self, array: Any) -> View:
        """It does not keep the array alive."""

    @abstractmethod
    def empty(self, shape: Sequence[int], dtype: str, device: int) -> Any:
        """A contiguous array, from the library's own allocator and on its current stream."""

    @abstractmethod
    def over(self, memory: Any, view: View) -> Any:
        """The array that a view describes, given the array of bytes that it lies in."""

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

    def is_capturing(self, device: int) -> bool:
        return False

    def assign(self, destination: View, source: View, baseline: View | None = None) -> None:
        """Copies on the current stream. With a baseline, it stores only what differs from that."""
        device = destination.device
        with self.on(device):
            is_ours = device == _core.HOST or _core.has_gpu()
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
        _core.copy(destination, source, 0)

    def copy_changes(self, destination: View, source: View, baseline: View) -> None:
        """As copy(), but it stores only the elements whose bits differ from the baseline's."""
        raise CudaError("neither strideguard's kernels nor this array library can use the GPU")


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
