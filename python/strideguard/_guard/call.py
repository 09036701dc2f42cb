"""A call's arguments laid flat, as the validator sees them, and put back together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._core import Other, View
from .containers import tuple_like

# All that the validator is told of a value.
Fact: TypeAlias = View | int | float | str | Other | None
_FACTS = (View, int, float, str, Other, type(None))

# Gives a fact, or a tuple of values, for a value that is neither.
Describe: TypeAlias = Callable[[Any], Any]
# Gives a value like the first, of which describe() would give the second: an array for a view.
Rebuild: TypeAlias = Callable[[Any, Any], Any]


class Formal(NamedTuple):
    """One parameter of a kernel."""

    name: str
    default: Any = Other.OMITTED
    dtype: str | None = None  # That it has or points to, if the kernel's signature says.
    is_variadic: bool = False
    is_constant: bool = False  # The kernel is compiled for its value.


class TensorDescriptor(NamedTuple):
    """What stands for a tensor that carries its strides to the kernel."""

    base: View
    strides: tuple[int, ...] | Other | None  # None if it is read flat, and opaque if it may be.


def members_of(
    name: str, path: tuple[int, ...], value: Any
) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    """The name, the path through tuples and the value of each part that is no tuple."""
    if isinstance(value, tuple):
        labels = getattr(value, "_fields", range(len(value)))
        for index, member in enumerate(value):
            yield from members_of(f"{name}.{labels[index]}", (*path, index), member)
    else:
        yield name, path, value


@dataclass(slots=True)
class Node:
    """An argument, or a member of one."""

    name: str
    value: Any
    stand_in: Any  # A fact, or the tuple that the members come from.
    members: "list[Node] | None" = None

    @classmethod
    def of(cls, name: str, value: Any, describe: Describe) -> "Node":
        stand_in = value if isinstance(value, (*_FACTS, tuple)) else describe(value)
        if not isinstance(stand_in, tuple):
            return cls(name, value, stand_in)
        labels = getattr(stand_in, "_fields", range(len(stand_in)))
        members = [
            cls.of(f"{name}.{label}", member, describe)
            for label, member in zip(labels, stand_in, strict=True)
        ]
        if isinstance(stand_in, TensorDescriptor):
            members[0].name = name
        return cls(name, value, stand_in, members)

    def leaves(self) -> "Iterator[Node]":
        if self.members is None:
            yield self
        else:
            for member in self.members:
                yield from member.leaves()

    def rebuilt(self, changes: Mapping[str, Any], rebuild: Rebuild) -> Any:
        """The value with some leaves replaced; the very same object if none is."""
        if self.members is None:
            if self.name not in changes:
                return self.value
            new = changes[self.name]
        else:
            members = [member.rebuilt(changes, rebuild) for member in self.members]
            if all(new is old.value for new, old in zip(members, self.members, strict=True)):
                return self.value
            new = tuple_like(self.stand_in, members)
        return new if self.stand_in is self.value else rebuild(self.value, new)


class Call:
    """Arguments bound to a kernel's parameters. Keywords that name none are carried along."""

    def __init__(
        self,
        kernel: str,
        formals: Sequence[Formal],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        describe: Describe,
    ) -> None:
        self.positional, self.keywords = len(args), kwargs
        self._variadic = next((i for i, each in enumerate(formals) if each.is_variadic), None)
        if self._variadic is not None and len(args) >= self._variadic:
            args = (*args[: self._variadic], args[self._variadic :])
        if len(args) > len(formals):
            raise TypeError(f"{kernel} takes {len(formals)} arguments, not {len(args)}")
        for formal in formals[: len(args)]:
            if formal.name in kwargs:
                raise TypeError(f"{kernel} got two values for {formal.name!r}")
        values = [*args, *(kwargs.get(each.name, each.default) for each in formals[len(args) :])]
        self._positional = len(args)
        self.nodes = [
            Node.of(formal.name, value, describe)
            for formal, value in zip(formals, values, strict=True)
        ]

    def leaves(self) -> list[Node]:
        return [leaf for node in self.nodes for leaf in node.leaves()]

    def facts(self) -> list[Fact]:
        return [leaf.stand_in for leaf in self.leaves()]

    def tensors(self) -> list[str]:
        return [leaf.name for leaf in self.leaves() if isinstance(leaf.stand_in, View)]

    def given(self) -> dict[str, Any]:
        """By name, with the keywords that are no parameters."""
        named = {**self.keywords, **{node.name: node.value for node in self.nodes}}
        for node in self.nodes:
            if any(leaf.value is Other.OMITTED for leaf in node.leaves()):
                del named[node.name]
        return named

    def with_changes(
        self, changes: Mapping[str, Any], rebuild: Rebuild
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with the leaves of these names replaced."""
        return self.with_values([node.rebuilt(changes, rebuild) for node in self.nodes])

    def with_values(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same, with a value for each parameter."""
        args, kwargs = values[: self._positional], dict(self.keywords)
        for node, value in list(zip(self.nodes, values, strict=True))[self._positional :]:
            if value is not node.value:
                kwargs[node.name] = value
        if self._variadic is not None and len(args) > self._variadic:
            args[self._variadic :] = args[self._variadic]
        return tuple(args), kwargs
