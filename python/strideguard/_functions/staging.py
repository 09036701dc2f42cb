"""Makes the copies that a plan asks for, and hands the function's writes back to the caller."""

import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from .._arrays.libraries import is_tensor
from .._guard.containers import items_of, refill, slots_of, swapped
from . import rivals
from .aliases import Frame, alone, frames_to_copy
from .plan import CannotCopy, Plan, Stage, Writes

# Raises the refusal for an argument.
Refuse: TypeAlias = Callable[[str, CannotCopy], NoReturn]


@contextmanager
def _refusing(name: str, refuse: Refuse) -> Iterator[None]:
    try:
        yield
    except CannotCopy as error:
        refuse(name, error)


def _stages_of(frame: Frame, values: Sequence[Any]) -> list[Stage]:
    """One for the frame, or one for each member if they cannot share a buffer."""
    kinds = {is_tensor(values[each.position]) for each, _ in frame.members}
    if kinds == {False}:
        from .array_stage import ArrayStage

        return [ArrayStage(frame, values)]
    from .torch_stage import TorchStage

    if kinds == {True} and (len(frame.members) == 1 or TorchStage.can_share(frame, values)):
        return [TorchStage.of(frame, values)]
    parts = [alone(each._replace(writes=frame.writes)) for each, _ in frame.members]
    stages = [x for each in parts if each.leader.copy for x in _stages_of(each, values)]
    for stage in stages:
        stage.is_parted = stage.has_rival = frame.writes != Writes.NONE
    return stages


def stages_for(plan: Plan, values: Sequence[Any], refuse: Refuse) -> list[Stage]:
    """`values` are the leaves of the call."""
    stages: list[Stage] = []
    tensors = rivals.with_baselines(plan.tensors)
    for frame in frames_to_copy(tensors):
        with _refusing(frame.leader.name, refuse):
            stages += _stages_of(frame, values)
    rivals.mark(stages, tensors, values)
    if any(is_tensor(stage.pairs[0][0]) for stage in stages):
        from .torch_stage import mark_own_storages

        mark_own_storages(stages, values)
    copied = {id(given) for stage in stages for given, _ in stage.pairs}
    for each in plan.tensors:
        given = values[each.position]
        if each.has_odd_unit_stride and is_tensor(given) and id(given) not in copied:
            from .torch_stage import UsualStrides

            stages.append(UsualStrides(each.name, given))
            copied.add(id(given))
    return stages


def write_back(
    stages: Sequence[Stage], refuse: Callable[[str, CannotCopy], None], *, has_failed: bool = False
) -> None:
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
            from .contexts import fix_context

            fix_context(each, stages)
    return swapped(result, [pair[::-1] for stage in stages for pair in stage.pairs])


def _state_of(container: Any) -> dict[str, Any]:
    """Its attributes. A UserDict keeps its members in one, and those are handed back as members."""
    names = [*getattr(container, "__dict__", ()), *slots_of(type(container))]
    own = {"data"} if isinstance(container, UserDict) else set()
    return {x: getattr(container, x) for x in names if x not in own and hasattr(container, x)}


class Containers:
    """The lists, mappings and dataclasses that were made anew to hold copies."""

    def __init__(self, made: Sequence[tuple[Any, Any]]) -> None:
        self.pairs = [(new, old) for old, new in made]
        self._before = [(old, new, items_of(new), _state_of(new)) for old, new in made]

    def hand_back(self, stages: Sequence[Stage]) -> None:
        """What the function has changed in one of them is changed in the caller's."""
        pairs = [*self.pairs, *(pair[::-1] for stage in stages for pair in stage.pairs)]
        for old, new, before, state in self._before:
            after, now = items_of(new), _state_of(new)
            is_same = len(before) == len(after) and all(
                a[0] == b[0] and a[1] is b[1] for a, b in zip(before, after, strict=True)
            )
            if not is_same:
                refill(old, [(key, swapped(member, pairs)) for key, member in after])
            for name in state.keys() - now.keys():
                object.__delattr__(old, name)
            for name, value in now.items():
                if name not in state or state[name] is not value:
                    object.__setattr__(old, name, swapped(value, pairs))
