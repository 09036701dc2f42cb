"""Draws a case, which is the arguments of one call, from a wrapper and a seed."""

import math
import random
from dataclasses import dataclass

import numpy as np

from .layouts import Layout, contiguous, draw_layout
from .parameters import Tensor

# No size is over 16, so that a kernel can cover an axis with one block of a fixed size.
_SIZES = (1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8, 16)
_MAX_ELEMENTS = 512
MAX_SPAN = 2048


@dataclass(frozen=True)
class Operand:
    """A tensor argument: its values, and the layout in which the wrapper is to get them."""

    values: np.ndarray
    layout: Layout


@dataclass(frozen=True)
class Case:
    operands: dict[str, Operand]
    scalars: dict[str, object]

    @property
    def is_contiguous(self):
        return all(each.layout.is_row_major for each in self.operands.values())

    def made_contiguous(self):
        operands = {
            name: Operand(each.values, contiguous(each.layout.shape))
            for name, each in self.operands.items()
        }
        return Case(operands, self.scalars)

    def __str__(self):
        lines = [
            f"{name}: shape {each.layout.shape}, strides {each.layout.strides}, "
            f"offset {each.layout.offset}"
            for name, each in self.operands.items()
        ]
        return "\n".join(lines + [f"{name} = {value}" for name, value in self.scalars.items()])


def draw_case(wrapper, seed):
    rng = random.Random(f"{wrapper.name} {seed}")
    generator = np.random.default_rng(rng.getrandbits(64))
    tensors = {name: each for name, each in wrapper.parameters.items() if isinstance(each, Tensor)}
    sizes, shapes = _draw_shapes(rng, tensors, wrapper.sizes)
    operands = {}
    for name, layout in _draw_layouts(rng, tensors, shapes).items():
        # Values pass through memory, so that elements which share an address agree.
        values = tensors[name].values(generator, layout.shape, sizes)
        view = layout.view(np.empty(layout.end, values.dtype))
        view[...] = values
        operands[name] = Operand(view.copy(), layout)
    scalars = {
        name: rng.choice(each.choices(sizes))
        for name, each in wrapper.parameters.items()
        if name not in tensors
    }
    return Case(operands, scalars)


def _draw_shapes(rng, tensors, rules):
    """Each axis's size and each tensor's shape. Axes draw on few sizes, so many are equal."""
    while True:
        palette = rng.choices(_SIZES, k=rng.choice((1, 2, 3, 3, 4)))
        any_rank = "WXYZ"[: rng.choice((1, 2, 2, 3, 3, 4))]
        axes = {name: each.axes.replace("*", any_rank) for name, each in tensors.items()}
        sizes = {axis: rng.choice(palette) for axis in "".join(axes.values())}
        for axis, rule in rules.items():
            sizes[axis] = rng.choice(rule(sizes) if callable(rule) else rule)
        shapes = {name: tuple(sizes[axis] for axis in each) for name, each in axes.items()}
        if 1 < max(map(math.prod, shapes.values())) <= _MAX_ELEMENTS:
            return sizes, shapes


def _draw_layouts(rng, tensors, shapes):
    """Layouts in which no tensor is odd, or one is, or several are odd alike or each in its way."""
    names = list(tensors)
    plan = rng.choices(("none", "one", "alike", "each"), (1, 5, 3, 3))[0]
    if plan == "none":
        odd = []
    elif plan == "one":
        odd = [rng.choice(names)]
    else:
        odd = rng.sample(names, max(rng.randint(1, len(names)) for _ in range(2)))
    while True:
        layouts = {name: contiguous(shapes[name]) for name in names}
        shared_seed = rng.getrandbits(32)
        for name in odd:
            if plan == "alike":
                may_overlap = all(tensors[each].may_overlap for each in odd)
                layouts[name] = draw_layout(random.Random(shared_seed), shapes[name], may_overlap)
            else:
                layouts[name] = draw_layout(rng, shapes[name], tensors[name].may_overlap)
        if all(max(each.end, *each.strides) <= MAX_SPAN for each in layouts.values()):
            return layouts
