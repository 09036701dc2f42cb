"""What is known of a value in the launching function, from its source alone.

Each object stands for one value of the program. So `x.stride(0)` is a stride of the argument `x`
just if both hold the same object, whatever names it has had in between.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

VARIES = object()  # The `constant` of a value that is no literal.


@dataclass(eq=False, kw_only=True)
class Value:
    """With the defaults, it does not depend on any tensor's layout."""

    is_unknown: bool = False  # Some part of it cannot be followed.
    is_from_caller: bool = False  # Some part of it is a parameter, which the caller may explain.
    layouts: "frozenset[Value]" = frozenset()  # The tensors whose layouts it is worked out from.
    is_computed: bool = False  # It may be more than one of their strides that is handed on.
    constant: Any = VARIES
    shaped_like: "Value | None" = None
    # The tensor whose elements it has, in their order, and whether a layout can make it a copy.
    same_elements: "Value | None" = None
    may_be_copy: bool = False
    parent: "tuple[Value, str] | None" = (
        None  # The object and the name of which it is an attribute.
    )
    parts: "dict[object, Value]" = field(default_factory=dict)  # Attributes and items seen so far.

    def shape_source(self) -> "Value":
        return self if self.shaped_like is None else self.shaped_like.shape_source()

    def elements_source(self) -> "Value":
        return self if self.same_elements is None else self.same_elements.elements_source()


def made_from(values: Iterable[Value], *, is_unknown: bool = False) -> dict[str, Any]:
    """The fields of a value that is worked out from these."""
    values = list(values)
    return {
        "is_unknown": is_unknown or any(each.is_unknown for each in values),
        "is_from_caller": any(each.is_from_caller for each in values),
        "layouts": frozenset().union(*(each.layouts for each in values)),
        "is_computed": any(each.is_computed for each in values),
    }


def mixed(*values: Value, is_unknown: bool = False) -> Value:
    """One of these values or of their members."""
    return Value(**made_from(values, is_unknown=is_unknown))


def computed(*values: Value, is_unknown: bool = False) -> Value:
    """The result of arithmetic on these values, or of a test of them."""
    result = mixed(*values, is_unknown=is_unknown)
    result.is_computed = bool(result.layouts)
    return result


def about_layout(tensors: Iterable[Value]) -> Value:
    return computed(Value(layouts=frozenset(tensors)))


@dataclass(eq=False, kw_only=True)
class Stride(Value):
    """`tensor.stride(axis) * scale`, where a scale of None is some number that is no stride."""

    tensor: Value
    axis: Value
    scale: int | None = 1
    unit: Value | None = None  # If there is one, it is `tensor.strides[axis] // unit`, from bytes.


def stride(tensor: Value, axis: Value, scale: int | None = 1, unit: Value | None = None) -> Stride:
    return Stride(layouts=frozenset({tensor}), tensor=tensor, axis=axis, scale=scale, unit=unit)


@dataclass(eq=False, kw_only=True)
class Axes(Value):
    """`tensor.stride()` or `tensor.shape`, after some slices."""

    tensor: Value
    are_strides: bool
    slices: tuple[slice, ...] = ()
    in_bytes: bool = False  # It is `tensor.strides`, as NumPy and CuPy have it.

    def at(self, axis: Value) -> Value:
        unit = Value(constant=1) if self.in_bytes else None
        return stride(self.tensor, axis, unit=unit) if self.are_strides else Value()


def axes(
    tensor: Value, *, are_strides: bool, slices: tuple[slice, ...] = (), in_bytes: bool = False
) -> Axes:
    layouts = frozenset({tensor} if are_strides else ())
    return Axes(
        layouts=layouts, tensor=tensor, are_strides=are_strides, slices=slices, in_bytes=in_bytes
    )


@dataclass(eq=False, kw_only=True)
class Starred(Value):
    """`*sequence`, among the members of a tuple or the arguments of a call."""

    sequence: Value


@dataclass(eq=False, kw_only=True)
class Members(Value):
    """A tuple or a list."""

    members: list[Value]


def members(values: Iterable[Value]) -> Members:
    values = list(values)
    return Members(**made_from(values), members=values)


def starred(sequence: Value) -> Starred:
    return Starred(**made_from([sequence]), sequence=sequence)


@dataclass(eq=False, kw_only=True)
class Zipped(Value):
    """`zip(*sequences)`"""

    sequences: list[Value]


def any_member(sequence: Value) -> Value:
    """What a loop over it gives. In `zip(x.shape, x.stride())`, sizes and strides stay apart."""
    if isinstance(sequence, Zipped):
        return members(map(any_member, sequence.sequences))
    return mixed(sequence)


@dataclass(eq=False, kw_only=True)
class Keywords(Value):
    """A dict with these keys, and perhaps with others that are not known."""

    items: dict[str, Value]


@dataclass(eq=False, kw_only=True)
class Item(Value):
    """`sequence[index]`, where the length of the sequence is known only at the launch."""

    sequence: Value
    index: Value


@dataclass(eq=False, kw_only=True)
class Choice(Value):
    """One of two values, as after an `if`."""

    first: Value
    second: Value
    if_none: Value | None = None  # It is the first just if this is None.
    chosen_by: frozenset[Value] = frozenset()  # The tensors whose layouts decide.


def either(
    first: Value, second: Value, test: Value | None = None, if_none: Value | None = None
) -> Value:
    if first is second:
        return first
    # In `x if x.is_contiguous() else x.contiguous()`, the test changes no value.
    is_one_tensor = first.shape_source() is second.shape_source()
    chosen_by = test.layouts if test is not None and not is_one_tensor else frozenset()
    # In `empty_like(x) if out is None else out`, only the second is of use to `out`'s owner.
    source = second.elements_source()
    is_optional = if_none is not None and if_none.elements_source() is source
    return Choice(
        **made_from([first, second, about_layout(chosen_by)]),
        shaped_like=first.shape_source() if is_one_tensor else None,
        same_elements=source if is_optional or source is first.elements_source() else None,
        may_be_copy=second.may_be_copy or (first.may_be_copy and not is_optional),
        first=first,
        second=second,
        if_none=if_none,
        chosen_by=chosen_by,
    )
