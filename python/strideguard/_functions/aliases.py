"""Finds the tensors of a call that can share one copy, so that they still see each other's writes.

A *frame* is a view of which each of those tensors is a run of consecutive elements. A contiguous
copy of the frame then holds a contiguous copy of each. For example, if x is a transposed [6, 4],
then x[:4], x[2:] and x[3] are the runs of x that start at its elements 0, 8 and 12. No frame holds
both x and x.t(), since they cannot both be contiguous in one buffer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .. import _core
from .._core import View
from .plan import Planned, Writes

Axes: TypeAlias = list[tuple[int, int]]  # The size and the stride of each.


@dataclass
class Frame:
    view: View
    members: list[tuple[Planned, int]]  # Each with the number of its first element.

    @property
    def leader(self) -> Planned:
        """The largest member."""
        return self.members[0][0]

    @property
    def is_leader(self) -> bool:
        return self.view is self.leader.view

    @property
    def writes(self) -> Writes:
        kinds = {each.writes for each, _ in self.members}
        return Writes(kinds.pop()) if len(kinds) == 1 else Writes.CHANGES

    @property
    def copy(self) -> View:
        """What the frame's copy is to be like."""
        if self.is_leader and self.leader.copy is not None:
            return self.leader.copy
        return self.view.as_strided(self.view.shape, _core.contiguous_strides(self.view.shape))


def _merged(axes: Axes) -> Axes:
    """The same walk through memory, in the fewest axes."""
    merged: Axes = []
    for size, stride in axes:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    return merged


def _axes_of(view: View) -> Axes:
    return _merged([each for each in zip(view.shape, view.strides, strict=True) if each[0] > 1])


def _index_at(axes: Axes, offset: int) -> list[int] | None:
    """The index of the element at an offset. It may lie before or beyond the outermost axis."""
    lowest = sum((size - 1) * stride for size, stride in axes if stride < 0)
    index, rest = [0] * len(axes), offset - lowest
    for axis, (size, stride) in sorted(enumerate(axes), key=lambda each: -abs(each[1][1])):
        steps, rest = divmod(rest, abs(stride))
        index[axis] = steps if stride > 0 else size - 1 - steps
    if rest == 0 and all(0 <= each < size for each, (size, _) in zip(index, axes, strict=True)):
        return index
    return [offset // axes[0][1], *[0] * (len(axes) - 1)] if offset % axes[0][1] == 0 else None


def _start_of_run(leader: View, view: View) -> int | None:
    """The number of the leader's element at which a view starts, if it is a run of them."""
    axes, own = _axes_of(leader), _axes_of(view)
    offset, misfit = divmod(view.address - leader.address, leader.itemsize)
    if misfit or not axes or any(stride == 0 for _, stride in axes):
        return None
    if (index := _index_at(axes, offset)) is None:
        return None
    steps = _core.contiguous_strides([size for size, _ in axes])
    for axis, (size, stride) in enumerate(axes):
        count, rest = divmod(math.prod(view.shape), steps[axis])
        fits = (
            not rest and not any(index[axis + 1 :]) and (axis == 0 or index[axis] + count <= size)
        )
        if fits and _merged([(count, stride), *axes[axis + 1 :]]) == own:
            return sum(each * step for each, step in zip(index, steps, strict=True))
    return None


def _wants_plain_copy(tensor: Planned) -> bool:
    view, copy = tensor.view, tensor.copy
    is_plain = copy is None or (copy.dtype, copy.shape) == (view.dtype, view.shape)
    return is_plain and tensor.takes_contiguous and (copy is None or copy.is_contiguous)


def _start_in(leader: Planned, other: Planned) -> int | None:
    if leader.view.place == other.view.place:
        is_alike = leader.copy and other.copy and leader.copy.place[1:] == other.copy.place[1:]
        return 0 if is_alike or (_wants_plain_copy(leader) and _wants_plain_copy(other)) else None
    views = (leader.view, other.view)
    if (
        Writes.NONE == leader.writes == other.writes
        or leader.view.dtype != other.view.dtype
        or not (_wants_plain_copy(leader) and _wants_plain_copy(other))
        or any(each.is_lazy or _core.overlaps_itself(each) for each in views)
        or not _core.overlaps(*views)
    ):
        return None
    return _start_of_run(*views)


def _frame_around(members: list[tuple[Planned, int]]) -> Frame | None:
    """The leader, with its outermost axis made as long as the others need."""
    leader = members[0][0].view
    begin = min(first for _, first in members)
    end = max(first + math.prod(each.view.shape) for each, first in members)
    if (begin, end) == (0, math.prod(leader.shape)):
        return Frame(leader, members)
    (size, stride), *inner = _axes_of(leader)
    step = math.prod(leader.shape) // size
    low, high = begin // step, -(-end // step)
    shape, strides = zip((high - low, stride), *inner, strict=True)
    address = leader.address + low * stride * leader.itemsize
    view = View(address, leader.dtype, shape, strides, leader.device)
    if _core.overlaps_itself(view):
        return None
    return Frame(view, [(each, first - low * step) for each, first in members])


def alone(tensor: Planned) -> Frame:
    return Frame(tensor.view, [(tensor, 0)])


def frames_to_copy(tensors: Sequence[Planned]) -> list[Frame]:
    """A tensor that needs no copy joins a frame that is copied. One that is only misaligned gets
    none if it lies in a frame that needs none, since that would part it from the others."""
    waiting = sorted(tensors, key=lambda each: (-math.prod(each.view.shape), each.copy is None))
    frames = []
    while waiting:
        frame = alone(waiting.pop(0))
        for other in list(waiting) if any(each.copy for each in (frame.leader, *waiting)) else ():
            shift = frame.members[0][1]
            start = _start_in(frame.leader, other)
            members = [(each, first - shift) for each, first in frame.members]
            if start is not None and (wider := _frame_around([*members, (other, start)])):
                frame = wider
                waiting.remove(other)
        is_wanted = any(each.copy for each, _ in frame.members)
        if is_wanted and (frame.view.needs_copy or (frame.is_leader and frame.leader.copy)):
            frames.append(frame)
    return frames
