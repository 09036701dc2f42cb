"""The kinds of argument that a wrapper takes.

A shape is spelt with a letter for each axis, so "mk" and "kn" share a size. "*" is one shape of
rank 1 to 4. Floats are small whole numbers, so that sums and products are exact in any order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tensor:
    """A tensor, whose values(generator, shape, sizes) are drawn with a NumPy generator."""

    axes: str
    values: Callable
    may_overlap: bool


@dataclass(frozen=True)
class Scalar:
    """A number or a flag, which is one of choices(sizes)."""

    choices: Callable


def _floats(generator, shape, _sizes):
    return generator.integers(-99, 100, shape).astype(np.float32)


def read(axes):
    return Tensor(axes, _floats, may_overlap=True)


def written(axes):
    return Tensor(axes, _floats, may_overlap=False)


def indices(axes, into, dtype=np.int32):
    """Positions on the axis `into`, which may repeat."""

    def values(generator, shape, sizes):
        return generator.integers(0, sizes[into], shape).astype(dtype)

    return Tensor(axes, values, may_overlap=True)


def distinct_indices(axes, into):
    """Positions on the axis `into` that differ along the last axis, so that stores do not race."""

    def values(generator, shape, sizes):
        order = generator.random((*shape[:-1], sizes[into])).argsort()
        return order[..., : shape[-1]].astype(np.int32)

    return Tensor(axes, values, may_overlap=False)


def boundaries(axis, into):
    """Rising positions from 0 to the size of the axis `into`, which cut it into sequences."""

    def values(generator, shape, sizes):
        cuts = np.sort(generator.integers(0, sizes[into] + 1, shape)).astype(np.int32)
        cuts[0], cuts[-1] = 0, sizes[into]
        return cuts

    return Tensor(axis, values, may_overlap=False)


def one_of(*choices):
    return Scalar(lambda _sizes: choices)


def position(axis):
    return Scalar(lambda sizes: range(sizes[axis]))


def length(axis):
    return Scalar(lambda sizes: range(1, sizes[axis] + 1))
