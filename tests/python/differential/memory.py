"""Memory in which a kernel can stray without harm, and in which its stray stores can be seen.

Each dtype has a pool: a stage that holds the tensors of one call, between two wide margins. So a
stray read of indices finds small integers, never the bits of a float, and these lead no further
than the margins. Each tensor still has a storage of its own, which ends where the tensor does.
"""

import functools
from dataclasses import dataclass

import numpy as np
import torch

from .cases import MAX_SPAN
from .layouts import Layout

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

_STAGE = 8 * MAX_SPAN
_MARGIN = 1024 * MAX_SPAN
# Storages start at multiples of this many elements, and lie at least as far apart.
_GAP = 64

_DTYPES = {torch.float32: np.float32, torch.int32: np.int32, torch.int64: np.int64}
_ALLOCATORS = {
    torch.empty,
    torch.empty_like,
    torch.zeros,
    torch.zeros_like,
    torch.Tensor.clone,
    torch.Tensor.contiguous,
    torch.Tensor.mul,
    torch.Tensor.new_empty,
    torch.Tensor.reshape,
}
_UNINITIALISED = {torch.empty, torch.empty_like, torch.Tensor.new_empty}


@dataclass(frozen=True)
class Place:
    """Where a tensor lies. The layout's offset counts from the start of the stage."""

    dtype: torch.dtype
    layout: Layout


class _Pool:
    def __init__(self, dtype):
        # No operand has these floats. These integers are small enough to serve as indices.
        count = np.arange(_STAGE)
        filler = 1000.5 + count % 997 if dtype.is_floating_point else count % 13
        self.filler = filler.astype(_DTYPES[dtype])
        self._whole = torch.full((2 * _MARGIN + _STAGE,), 7, dtype=dtype, device=DEVICE)
        self.stage = self._whole[_MARGIN : _MARGIN + _STAGE]

    def tensor(self, start, layout):
        item = self._whole.element_size()
        first = (_MARGIN + start) * item
        storage = self._whole.untyped_storage()[first : first + layout.end * item]
        empty = self._whole.new_empty(0)
        return empty.set_(storage, layout.offset, layout.shape, layout.strides)


_pool = functools.cache(_Pool)


class Memory(torch.overrides.TorchFunctionMode):
    """The memory of one call. While it is entered, the tensors that are allocated join it."""

    def __init__(self, operands):
        super().__init__()
        self._free = dict.fromkeys(_DTYPES, _GAP)
        self._places = []
        self._before, self._after = {}, {}
        self.tensors = {}
        for name, operand in operands.items():
            dtype = getattr(torch, operand.values.dtype.name)
            if dtype not in self._before:
                self._before[dtype] = _pool(dtype).filler.copy()
            self.tensors[name] = self._allocate(dtype, operand.layout)
            self._places[-1].layout.view(self._before[dtype])[...] = operand.values
        for dtype in self._before:
            self._upload(dtype)

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function not in _ALLOCATORS or result.dtype not in _DTYPES or result.numel() == 0:
            return result
        if result.device.type != DEVICE or any(_shares_start(result, each) for each in args):
            return result
        if result.dtype not in self._before:
            self._before[result.dtype] = _pool(result.dtype).filler
            self._upload(result.dtype)
        moved = self._allocate(result.dtype, Layout(tuple(result.shape), result.stride()))
        return moved if function in _UNINITIALISED else moved.copy_(result)

    def download(self):
        """Starts to copy the stages to the host. Call wait() before reading from them."""
        for dtype in self._before:
            self._after[dtype] = _pool(dtype).stage.to("cpu", non_blocking=True, copy=True)

    def values(self, tensor):
        """What one of this memory's tensors held at the download."""
        distance = tensor.data_ptr() - _pool(tensor.dtype).stage.data_ptr()
        layout = Layout(tuple(tensor.shape), tensor.stride(), distance // tensor.element_size())
        return layout.view(self._after[tensor.dtype].numpy())

    def stray_stores(self):
        """How many places on the stages had changed that are no element of any tensor."""
        changed = {
            dtype: self._after[dtype].numpy() != before for dtype, before in self._before.items()
        }
        for place in self._places:
            place.layout.view(changed[place.dtype])[...] = False
        return sum(map(np.count_nonzero, changed.values()))

    def _allocate(self, dtype, layout):
        start = self._free[dtype]
        self._free[dtype] += (layout.end // _GAP + 2) * _GAP
        if self._free[dtype] > _STAGE:
            raise MemoryError("the tensors of this call do not fit on the stage")
        placed = Layout(layout.shape, layout.strides, start + layout.offset)
        self._places.append(Place(dtype, placed))
        return _pool(dtype).tensor(start, layout)

    def _upload(self, dtype):
        _pool(dtype).stage.copy_(torch.from_numpy(self._before[dtype]), non_blocking=True)


def wait():
    """Waits for every download, and raises if a kernel has faulted."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def _shares_start(result, argument):
    return isinstance(argument, torch.Tensor) and argument.data_ptr() == result.data_ptr()
