"""Makes the copies that a plan asks for, and hands the function's writes back to the caller."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from .._arrays.libraries import is_tensor
from .._guard.containers import items_of, refill, swapped
from .aliases import alone, frames_to_copy
from .plan import CannotCopy, Plan, Stage, Writes

# Raises the refusal for an argument.
Refuse: TypeAlias = Callable[[str, CannotCopy], NoReturn]


@contextmanager
def _refusing(name: str, refuse: Refuse) -> Iterator[None]:
    try:
        yield
    except CannotCopy as error:
        refuse(name, error)


def stages_for(plan: Plan, values: Sequence[Any], refuse: Refuse) -> list[Stage]:
    """`values` are the leaves of the call."""
    stages: list[Stage] = []
    frames = frames_to_copy(plan.tensors)
    for frame in frames:
        with _refusing(frame.leader.name, refuse):
            if not all(is_tensor(values[each.position]) for each, _ in frame.members):
                from .array_stage import ArrayStage

                stages.append(ArrayStage(frame, values))
                continue
            from .torch_stage import TorchStage

            apart = (alone(each) for each, _ in frame.members if each.copy)
            shared = [frame] if TorchStage.can_share(frame, values) else apart
            stages += [TorchStage.of(each, values) for each in shared]
    copied = {id(given) for stage in stages for given, _ in stage.pairs}
    for each in plan.tensors:
        given = values[each.position]
        if each.has_odd_unit_stride and is_tensor(given) and id(given) not in copied:
            from .torch_stage import UsualStrides

            stages.append(UsualStrides(each.name, given))
            copied.add(id(given))
    return stages


def write_back(stages: Sequence[Stage], refuse: Refuse, *, has_failed: bool = False) -> None:
    """A stage that cannot be written back is refused once all the others have been."""
    failures = []
    for stage in sorted(stages, key=lambda each: not each.is_whole_write()):
        try:
            if not has_failed or stage.writes != Writes.ALL:  # It may hold nothing yet.
                stage.write_back()
        except CannotCopy as error:
            failures.append((stage.name, error))
    if failures and not has_failed:
        refuse(*failures[0])


def handed_back(stages: Sequence[Stage], result: Any, args: Sequence[Any]) -> Any:
    """The result, with the caller's tensors in place of their copies."""
    autograd = sys.modules.get("torch.autograd.function")
    for each in (*args[:1], result):
        if autograd is not None and isinstance(each, autograd.FunctionCtx):
            from .torch_stage import fix_context

            fix_context(each, stages)
    return swapped(result, [pair[::-1] for stage in stages for pair in stage.pairs])


class Containers:
    """The lists, mappings and dataclasses that were made anew to hold copies."""

    def __init__(self, made: Sequence[tuple[Any, Any]]) -> None:
        self.pairs = [(new, old) for old, new in made]
        self._before = [(old, new, items_of(new)) for old, new in made]

    def hand_back(self, stages: Sequence[Stage]) -> None:
        """What the function has changed in one of them is changed in the caller's."""
        pairs = [*self.pairs, *(pair[::-1] for stage in stages for pair in stage.pairs)]
        for old, new, before in self._before:
            after = items_of(new)
            is_same = len(before) == len(after) and all(
                a[0] == b[0] and a[1] is b[1] for a, b in zip(before, after, strict=True)
            )
            if not is_same:
                refill(old, [(key, swapped(member, pairs)) for key, member in after])
