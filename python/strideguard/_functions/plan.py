"""What the launcher has decided about one call of a guarded function."""

import enum
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .._core import View


class Writes(enum.IntEnum):
    """What becomes of the values in a copy."""

    NONE = 0  # The tensor is declared to be only read.
    CHANGES = 1  # The elements that differ from a baseline are written back.
    ALL = 2


class Planned(NamedTuple):
    """One tensor of the call."""

    position: int  # Among the leaves of the call.
    name: str
    view: View
    copy: View | None  # The dtype, shape and strides of its copy, if it is to have one.
    align: int
    writes: Writes
    takes_contiguous: bool  # A contiguous tensor would meet its declaration.
    has_odd_unit_stride: bool  # It needs the usual strides on its axes of size 1, and no copy.


class Plan(NamedTuple):
    tensors: list[Planned]
    integers: list[tuple[int, int]]  # The position and the new value of each stride or size.
    has_findings: bool

    @classmethod
    def of(cls, native: Any) -> "Plan":
        tensors, integers, has_findings = native
        return cls([Planned(*each) for each in tensors], integers, has_findings)


class CannotCopy(Exception):
    """A copy cannot stand for a tensor. The text is a sentence about it, and then the fix."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.fix = fix


WRITTEN_BROADCAST = (
    "the function has written to its copy, and several of its indices reach one element, so that "
    "cannot be written back.",
    "pass a tensor with an element for each index",
)


STALE_GRAD = (
    "its `.grad` was changed during the call by something other than its copy, such as backward() "
    "or an optimiser's zero_grad(), and the copy's `.grad` did not follow.",
    "pass a contiguous tensor, or do that outside the guarded function",
)


class Stage(ABC):
    """One buffer, and the arguments that it stands in for."""

    name: str
    writes: Writes
    pairs: list[tuple[Any, Any]]  # Each of the caller's arrays, and what the function gets for it.
    bytes = 0
    has_rival = False  # Another argument, which may be written, overlaps the caller's array.
    is_parted = False  # One frame has it and a rival, and yet they could not share a buffer.

    @abstractmethod
    def write_back(self) -> None:
        """Raises CannotCopy if the function's writes have no place in the caller's arrays."""

    def is_whole_write(self) -> bool:
        """Whether write-back stores every element, and so has to come before any other."""
        return self.writes == Writes.ALL


class WrittenBack(Stage):
    """A copy that has been written back already."""

    def __init__(self, original: Any, copy: Any, writes: Writes) -> None:
        self.name, self.writes, self.pairs = "", writes, [(original, copy)]

    def write_back(self) -> None:
        """Nothing is left to do."""
