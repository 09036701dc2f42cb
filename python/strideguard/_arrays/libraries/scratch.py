from typing import Any

from ..._core import HOST, View
from ..devices import is_amd
from .base import Library

_ALIGNMENT = 256


class Scratch:
    """Memory for one call. Dropping it hands that back, in the order of the current stream."""

    def __init__(self, library: Library, device: int) -> None:
        self.library = library
        self.device = device
        self._blocks: list[tuple[range, Any]] = []

    def stream(self) -> int:
        return self.library.stream(self.device)

    def is_capturing(self) -> bool:
        return self.library.is_capturing(self.device)

    def allocate(self, size: int) -> int:
        """The address of new memory."""
        if self.device == HOST or is_amd(self.device):  # CUDA's memory is known to come aligned.
            size += _ALIGNMENT
        memory = self.library.scratch(size, self.device)
        address = self.library.view(memory).address
        self._blocks.append((range(address, address + size), memory))
        return address + -address % _ALIGNMENT

    def array(self, view: View) -> Any:
        """For a view of such memory."""
        if 0 in view.shape:
            return self.library.empty(view.shape, view.dtype, self.device)
        memory = next(memory for span, memory in self._blocks if view.address in span)
        return self.library.over(memory, view)
