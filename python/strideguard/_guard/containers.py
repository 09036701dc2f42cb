"""What tuples, lists, mappings and dataclasses hold."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from types import MemberDescriptorType
from typing import Any


def is_container_type(kind: type) -> bool:
    return issubclass(kind, tuple | list | Mapping) or dataclasses.is_dataclass(kind)


def is_container(value: Any) -> bool:
    return is_container_type(type(value))


def items_of(container: Any) -> list[tuple[Any, Any]]:
    """Each member with its key, its index or the name of its field."""
    if isinstance(container, Mapping):
        return list(container.items())
    if isinstance(container, (tuple, list)):
        return list(enumerate(container))
    fields = [each.name for each in dataclasses.fields(container)]
    return [(name, getattr(container, name)) for name in fields if hasattr(container, name)]


def slots_of(kind: type) -> list[str]:
    members = (
        each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).items()
    )
    return [name for name, each in members if isinstance(each, MemberDescriptorType)]


def tuple_like(model: tuple[Any, ...], members: Sequence[Any]) -> tuple[Any, ...]:
    if hasattr(model, "_fields"):
        return type(model)(*members)
    return type(model)(members) if hasattr(model, "n_fields") else tuple(members)


def refill(container: Any, items: Sequence[tuple[Any, Any]]) -> None:
    """Gives a list, a mapping or a dataclass just these members."""
    if isinstance(container, list):
        container[:] = [member for _, member in items]
    elif isinstance(container, MutableMapping):
        keys = [key for key, _ in items]
        is_in_order = list(container) == keys[: len(container)]
        for key in [] if is_in_order else list(container):
            del container[key]
        for key, member in items:
            container[key] = member
    else:
        for name, member in items:
            object.__setattr__(container, name, member)


def container_like(model: Any, items: Sequence[tuple[Any, Any]]) -> Any:
    if isinstance(model, tuple):
        return tuple_like(model, [member for _, member in items])
    if type(model) is list:
        return [member for _, member in items]
    if isinstance(model, Mapping) and (type(model) is dict or not hasattr(model, "__setitem__")):
        return dict(items)
    made = copy.copy(model)
    refill(made, items)
    return made


def is_entered(value: Any, around: Sequence[Any]) -> bool:
    """A container that holds itself is entered once."""
    return is_container(value) and not any(value is each for each in around)


def leaves(name: str, value: Any, around: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each value that is no container, with the expression that reaches it from `name`."""
    if not is_entered(value, around):
        yield name, value
        return
    is_indexed = isinstance(value, (tuple, list, Mapping))
    for key, member in items_of(value):
        step = f"[{key!r}]" if is_indexed else f".{key}"
        yield from leaves(name + step, member, (*around, value))


def values_in(value: Any) -> list[Any]:
    return [each for _, each in leaves("", value)]


def mapped(
    value: Any,
    change: Callable[[Any], Any],
    made: list[tuple[Any, Any]] | None = None,
    around: tuple[Any, ...] = (),
) -> Any:
    """The value with its leaves changed. A container stays the very same if none of its own is.
    Each one that is made anew is added to `made`, after the one that it stands for."""
    if not is_entered(value, around):
        return change(value)
    old = items_of(value)
    new = [(key, mapped(member, change, made, (*around, value))) for key, member in old]
    if all(a[1] is b[1] for a, b in zip(old, new, strict=True)):
        return value
    result = container_like(value, new)
    if made is not None:
        made.append((value, result))
    return result


def with_leaves(model: Any, new: Iterator[Any]) -> Any:
    """Containers like those of `model`, around other leaves."""
    return mapped(model, lambda _: next(new))


def swapped(value: Any, pairs: Sequence[tuple[Any, Any]], around: tuple[Any, ...] = ()) -> Any:
    """The value with the second of each pair wherever it has the first, be that a container."""
    for old, new in pairs:
        if value is old:
            return new
    if not is_entered(value, around):
        return value
    before = items_of(value)
    after = [(key, swapped(member, pairs, (*around, value))) for key, member in before]
    is_same = all(a[1] is b[1] for a, b in zip(before, after, strict=True))
    return value if is_same else container_like(value, after)
