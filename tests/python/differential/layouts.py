"""Random layouts, made as PyTorch's views make them.

Steps and paddings are small and are drawn from the tensor's own sizes, so that a stride often
equals a size, a flag or the stride of another axis.
"""

from dataclasses import dataclass

import numpy as np

_DISJOINT = ("permuted", "permuted", "permuted", "sliced", "sliced", "stepped", "offset", "odd")
_OVERLAPPING = ("broadcast", "broadcast", "windows")


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its storage, counted in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def end(self):
        """The position just past the last element."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((size - 1) * stride for size, stride in pairs)

    @property
    def is_row_major(self):
        """Whether the strides are those of a new tensor, even on axes of size 1."""
        return self.strides == contiguous(self.shape).strides

    def view(self, memory):
        """The elements, as a view of a flat NumPy array that stands for the storage."""
        item = memory.itemsize
        strides = [stride * item for stride in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * item, strides)


def contiguous(shape):
    strides, pitch = [], 1
    for size in reversed(shape):
        strides.insert(0, pitch)
        pitch *= size
    return Layout(tuple(shape), tuple(strides))


def draw_layout(rng, shape, may_overlap):
    """A layout with one to three features. Elements share memory only if `may_overlap`."""
    # Some features leave some shapes as they were, so a few tries are made.
    for _ in range(3):
        layout = _draw_features(rng, shape, may_overlap)
        if not layout.is_row_major:
            break
    return layout


def _draw_features(rng, shape, may_overlap):
    kinds = _DISJOINT + _OVERLAPPING if may_overlap else _DISJOINT
    features = set(rng.choices(kinds, k=rng.choice((1, 1, 1, 2, 2, 3))))
    axes = list(range(len(shape)))

    def some_axes(feature):
        return set(rng.choices(axes, k=rng.choice((1, 1, 2)))) if feature in features else set()

    fastest_first = axes[::-1]
    while "permuted" in features and len(axes) > 1 and fastest_first == axes[::-1]:
        rng.shuffle(fastest_first)
    sliced, stepped, broadcast = some_axes("sliced"), some_axes("stepped"), some_axes("broadcast")

    strides, pitch, offset = [0] * len(axes), 1, 0
    for axis in fastest_first:
        if axis in broadcast:
            continue
        size = shape[axis]
        step = rng.choice((2, 2, 3, rng.choice(shape))) if axis in stepped else 1
        spare = rng.choice((1, size, 2 * size, rng.choice(shape))) if axis in sliced else 0
        strides[axis] = pitch * step
        offset += pitch * rng.choice((0, spare))
        pitch *= size * step + spare

    if "windows" in features:
        # As after unfold(), one axis moves by a small multiple of another's stride.
        strides[rng.choice(axes)] = rng.choice(strides) * rng.choice((1, 1, 2))
    if "odd" in features:
        for axis in axes:
            if shape[axis] == 1:
                strides[axis] = rng.choice((0, 1, 2, 7, *shape, *strides))
    if "offset" in features:
        offset += rng.choice((1, 2, 3, 4, 16))
    return Layout(tuple(shape), tuple(strides), offset)
