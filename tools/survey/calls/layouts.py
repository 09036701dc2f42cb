"""The layouts that inputs are given, and the memory that lies around them."""

import math
from collections.abc import Callable, Sequence

import torch

DENSE = "contiguous"


def _strides(shape: Sequence[int], order: Sequence[int], pitch: int = 1) -> list[int]:
    """For axes that lie in this order, outermost first, in rows `pitch` times their length."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis] * (pitch if axis == order[-1] else 1)
    return strides


def _dense(shape: Sequence[int]) -> list[int]:
    return _strides(shape, range(len(shape)))


def _swapped(shape: Sequence[int], axis: int) -> list[int]:
    order = list(range(len(shape)))
    if len(shape) >= -axis:
        order[axis], order[axis + 1] = order[axis + 1], order[axis]
    return _strides(shape, order)


_STRIDES: dict[str, Callable[[Sequence[int]], list[int]]] = {
    DENSE: _dense,
    "third of a fused row": lambda shape: _strides(shape, range(len(shape)), pitch=3),
    "last axes swapped": lambda shape: _swapped(shape, -2),
    "outer axes swapped": lambda shape: _swapped(shape, -3),
    "stepped": lambda shape: [2 * stride for stride in _dense(shape)],
    "last axis broadcast": lambda shape: [*_dense(shape[:-1]), 0],
    "first axis broadcast": lambda shape: [0, *_dense(shape[1:])] if shape[1:] else [1],
}
STRIDED = [name for name in _STRIDES if name != DENSE]


def _long_axes(x: torch.Tensor, layout: str) -> list[int]:
    """The strides that matter, which are those of the axes with several elements."""
    strides = _STRIDES[layout](x.shape)
    return [strides[axis] for axis, size in enumerate(x.shape) if size > 1]


def is_strided(x: torch.Tensor, layout: str) -> bool:
    """Whether the layout makes a tensor of this shape other than contiguous."""
    return _long_axes(x, layout) != _long_axes(x, DENSE)


def repeats_values(x: torch.Tensor, layout: str) -> bool:
    return 0 in _long_axes(x, layout)


class Placed:
    """A tensor in a layout on the host, amid margins, so that a kernel that strays cannot fault."""

    def __init__(self, x: torch.Tensor, layout: str, seed: int = 0) -> None:
        self._shape = x.shape
        self._strides = _STRIDES[layout](x.shape) if x.ndim else []
        self._offset = 256 * math.ceil((4 * x.numel() + 4096) / 256)
        # The margins hold the tensor's own values, so that a stray index is still in range. So that
        # a stray read is seldom right by chance, floats are moved a little, and integers leave out
        # the first, which a broadcast repeats.
        others = x.flatten()
        if x.is_floating_point():
            others = (1.25 * others.double() + 0.125).to(x.dtype)
        elif x.dtype != torch.bool and (others != others[0]).any():
            others = others[others != others[0]]
        generator = torch.Generator().manual_seed(seed)
        self.memory = others[torch.randint(len(others), (3 * self._offset,), generator=generator)]
        once = tuple(slice(0, 1 if stride == 0 else None) for stride in self._strides)
        self.view(self.memory)[once] = x[once]

    def view(self, memory: torch.Tensor) -> torch.Tensor:
        """The tensor within `self.memory`, or within a copy of it."""
        return memory.as_strided(self._shape, self._strides, self._offset)

    def has_same_margins(self, memory: torch.Tensor) -> bool:
        """Whether a copy of `self.memory` is unchanged outside the tensor's elements."""
        size = memory.element_size()
        changed = (memory.view(torch.uint8) != self.memory.view(torch.uint8)).view(-1, size)
        strides = [size * stride for stride in self._strides]
        changed.as_strided((*self._shape, size), (*strides, 1), size * self._offset).fill_(False)
        return not changed.any()
