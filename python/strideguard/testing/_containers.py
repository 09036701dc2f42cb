"""What tuples, lists, dicts and dataclasses hold."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from .._guard.call import tuple_like


def _fields(value: Any) -> list[str]:
    is_instance = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return [field.name for field in dataclasses.fields(value)] if is_instance else []


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from leaves(f"{name}[{key!r}]", member)
    elif isinstance(value, tuple | list):
        for index, member in enumerate(value):
            yield from leaves(f"{name}[{index}]", member)
    elif fields := _fields(value):
        for field in fields:
            yield from leaves(f"{name}.{field}", getattr(value, field))
    else:
        yield name, value


def with_leaves(model: Any, new: Iterator[Any]) -> Any:
    """Containers like those of `model`, around other leaves. The model itself if none differs."""
    own = [each for _, each in leaves("", model)]
    taken = [next(new) for _ in own]
    if all(a is b for a, b in zip(own, taken, strict=True)):
        return model
    new = iter(taken)
    if isinstance(model, Mapping):
        mapping = copy.copy(model) if isinstance(model, dict) else {}
        for key, member in model.items():
            mapping[key] = with_leaves(member, new)
        return mapping
    if isinstance(model, tuple | list):
        listed = [with_leaves(member, new) for member in model]
        return tuple_like(model, listed) if isinstance(model, tuple) else listed
    if not (fields := _fields(model)):
        return next(new)
    result = copy.copy(model)
    for field in fields:
        object.__setattr__(result, field, with_leaves(getattr(model, field), new))
    return result
