"""The rules for arguments that overlap and do not share a copy, which are called *rivals*.

The function cannot see through one of them what it writes through the other, and a write-back could
erase a write. The call is refused wherever that could change the result.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from .plan import CannotCopy, Planned, Stage, Writes


class Written(NamedTuple):
    """Where the function may have written, as seen from one stage."""

    copy: bool
    original: bool
    one_element_of_both: bool = False


def with_baselines(tensors: Sequence[Planned]) -> list[Planned]:
    """The tensors, where no output is written back whole if another that is written overlaps it."""
    written = [each for each in tensors if each.writes != Writes.NONE]

    def would_erase(tensor: Planned) -> bool:
        others = (each.view for each in written if each is not tensor)
        return tensor.writes == Writes.ALL and any(_core.overlaps(tensor.view, x) for x in others)

    return [x._replace(writes=Writes.CHANGES) if would_erase(x) else x for x in tensors]


def mark(stages: Sequence[Stage], tensors: Sequence[Planned], values: Sequence[Any]) -> None:
    """Sets `has_rival` on each stage that has one."""
    written = [each for each in tensors if each.writes != Writes.NONE]
    for stage in stages:
        own = {id(given) for given, _ in stage.pairs}
        members = [each.view for each in tensors if id(values[each.position]) in own]
        others = [each.view for each in written if id(values[each.position]) not in own]
        stage.has_rival |= any(_core.overlaps(a, b) for a in members for b in others)


def require_no_clash(stage: Stage, written: Written) -> None:
    """Raises CannotCopy unless a stage that has a rival can be written back."""
    if stage.is_parted and (written.copy or written.original):
        raise CannotCopy(
            "it overlaps another argument, and the two cannot share a copy here, so a write "
            "through one is not seen through the other.",
            "pass contiguous tensors, or declare both with sg.in_() if neither is written",
        )
    if written.one_element_of_both:
        raise CannotCopy(
            "the function has changed an element both through its copy and through another "
            "tensor that overlaps it, so one of the two writes would be lost.",
            "pass tensors that do not overlap, or contiguous ones",
        )
    if written.copy and written.original and stage.is_whole_write():
        raise CannotCopy(
            "the function may write both to it and to another tensor that overlaps it. Autograd "
            "or a graph needs it written back whole, so the other write would be lost.",
            "pass contiguous tensors, or declare one with sg.in_() if it is only read",
        )
