"""What the validator is told of the arguments of a guarded function."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

from .._arrays import libraries
from .._core import Other, View
from .._errors import InvalidArgument
from .._guard.call import Call, Node
from .._guard.containers import container_like, is_container, is_entered, items_of
from .._watch.importing import uncompiled


class _Members(tuple[Any, ...]):
    """What a list, a mapping or a dataclass holds."""

    _fields: list[Any]


_MAX_TYPES = 256
# Types such as that of `self` or `ctx`, whose values are neither arrays, numbers nor containers.
_plain_types: set[type] = set()


@uncompiled
def holds_no_array(value: Any) -> bool:
    return not is_container(value) and libraries.find_library(value) is None


def _describe_leaf(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat):
        from . import torch_metadata

        is_tensor = isinstance(value, torch.Tensor)
        return torch_metadata.describe(value) if is_tensor else torch_metadata.hint(value)
    if not isinstance(value, numbers.Number) and libraries.find_library(value) is None:
        if len(_plain_types) < _MAX_TYPES and not is_container(value):
            _plain_types.add(value.__class__)
        return Other.PLAIN
    try:
        # A scalar of NumPy's has no memory of the caller's.
        described = libraries.describe(value)
        return Other.PLAIN if isinstance(described, View) and _is_scalar(value) else described
    except (InvalidArgument, BufferError):  # Such as an array of objects.
        if _would_be_misread(value):
            raise
        return Other.PLAIN


def _would_be_misread(value: Any) -> bool:
    """Whether it is a strided array of numbers or records, which a kernel may well be given."""
    dtype = getattr(value, "dtype", None)
    is_data = getattr(dtype, "kind", "O") in "biufcmMV" and not getattr(dtype, "hasobject", True)
    return is_data and hasattr(value, "flags") and not value.flags.c_contiguous


def _is_scalar(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.generic)


def _has_view(described: Any) -> bool:
    if isinstance(described, tuple):
        return any(map(_has_view, described))
    return isinstance(described, View)


@uncompiled
def describe(value: Any, around: tuple[Any, ...] = ()) -> Any:
    """A container becomes a tuple of what its members become, unless it has no array in it."""
    if value.__class__ in _plain_types:
        return Other.PLAIN
    if not is_entered(value, around):
        return value if isinstance(value, int | float | None) else _describe_leaf(value)
    items = items_of(value)
    members = _Members(describe(member, (*around, value)) for _, member in items)
    members._fields = list(getattr(value, "_fields", (key for key, _ in items)))
    return members if _has_view(members) else Other.PLAIN


def leaves_in(call: Call) -> list[Any]:
    """The value at each of a call's leaves."""
    found: list[Any] = []

    def visit(node: Node, value: Any) -> None:
        if node.members is None:
            found.append(value)
            return
        for member, (_, own) in zip(node.members, items_of(value), strict=True):
            visit(member, own)

    for node in call.nodes:
        visit(node, node.value)
    return found


def rebuilt(node: Node, value: Any, take: Callable[[], Any], made: list[tuple[Any, Any]]) -> Any:
    """An argument with the next leaves that `take` gives. `made` gets each new container."""
    if node.members is None:
        return take()
    old = items_of(value)
    parts = zip(node.members, old, strict=True)
    new = [(key, rebuilt(member, own, take, made)) for member, (key, own) in parts]
    if all(a[1] is b[1] for a, b in zip(old, new, strict=True)):
        return value
    twin = next((each for given, each in made if given is value), None)
    if twin is None:
        made.append((value, twin := container_like(value, new)))
    return twin
