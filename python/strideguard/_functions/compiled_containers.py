"""Walks over the containers in a guarded function's arguments, in code that Dynamo can trace."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._guard.containers import container_like, is_container_type, items_of, refill


@torch.compiler.assume_constant_result
def _is_container(kind: type) -> bool:
    return is_container_type(kind)


def take_apart(value: Any, tensors: list[Any], integers: list[Any]) -> Any:
    """Moves the tensors and the integers to their lists, and returns an outline of the rest."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return ("tensor",)
    if value is None or isinstance(value, bool):
        return ("constant", value)
    if isinstance(value, (int, torch.SymInt)):
        integers.append(value)
        return ("integer",)
    if not _is_container(type(value)):
        return ("constant", "")
    items = [(str(key), take_apart(each, tensors, integers)) for key, each in items_of(value)]
    return ("tuple" if isinstance(value, tuple) else "dict", tuple(items))


def put_together(outline: Any, tensors: Iterator[Any], integers: Iterator[Any]) -> Any:
    if outline[0] in ("tensor", "integer"):
        return next(tensors if outline[0] == "tensor" else integers)
    if outline[0] == "constant":
        return outline[1]
    members = {key: put_together(each, tensors, integers) for key, each in outline[1]}
    return tuple(members.values()) if outline[0] == "tuple" else members


def _container_like(model: Any, items: list[tuple[Any, Any]]) -> Any:
    """Dynamo cannot follow copy.copy(), so a dataclass is made by its constructor."""
    if isinstance(model, (tuple, list, Mapping)):
        return container_like(model, items)
    taken = [each.name for each in dataclasses.fields(model) if each.init]
    made = type(model)(**{name: each for name, each in items if name in taken})
    refill(made, [(name, each) for name, each in items if name not in taken])
    return made


def with_tensors(value: Any, pairs: list[Any], made: list[Any]) -> tuple[Any, bool]:
    """The value with the second tensor of each pair for the first, and whether it had any."""
    if isinstance(value, torch.Tensor):
        for old, new in pairs:
            if value is old:
                return new, True
    if isinstance(value, torch.Tensor) or not _is_container(type(value)):
        return value, False
    for old, new, _ in made:
        if value is old:
            return new, True
    items = [(key, with_tensors(each, pairs, made)) for key, each in items_of(value)]
    if not any(is_changed for _, (_, is_changed) in items):
        return value, False
    result = _container_like(value, [(key, each) for key, (each, _) in items])
    if not isinstance(value, tuple):
        made.append((value, result, items_of(result)))
    return result, True


def _is_same(before: Any, after: Any) -> bool:
    if isinstance(before, torch.Tensor) or isinstance(after, torch.Tensor):
        return before is after
    if isinstance(before, (int, float, str)) or before is None:
        return bool(before == after)
    return type(before) is type(after)


def hand_back(made: list[Any], pairs: list[Any]) -> None:
    """What the function has changed in a container is changed in the caller's."""
    for old, new, before in made:
        after = items_of(new)
        is_same = len(before) == len(after) and all(
            before[i][0] == after[i][0] and _is_same(before[i][1], after[i][1])
            for i in range(len(after))
        )
        if not is_same:
            refill(old, [(key, with_tensors(each, pairs, [])[0]) for key, each in after])
