"""The strides and sizes that a caller leaves out, for code that needs them before the launch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._core import Role
from .contract import Contract
from .declare import Declaration


class LeftOut(NamedTuple):
    """As plain data, which torch.compile can read."""

    name: str
    tensors: tuple[str, ...]
    is_size: bool
    axis: int | None  # None for a tuple with every axis.
    scale: int


def left_out_of(contract: Contract) -> list[LeftOut]:
    return [
        LeftOut(
            name,
            tuple(each.parameter.of),
            each.parameter.role == Role.SIZE,
            None if each.every_axis else each.parameter.axis,
            each.parameter.scale,
        )
        for name, each in contract.declarations.items()
        if isinstance(each, Declaration) and each.parameter.is_derived
    ]


def forecast(omitted: Sequence[LeftOut], named: Mapping[str, Any]) -> dict[str, Any]:
    """What will be filled in, unless a repair changes it. Whoever relies on it must look again."""
    values: dict[str, Any] = {}
    for integer in omitted:
        tensor: Any = named.get(integer.tensors[0])
        if integer.name in named or not hasattr(tensor, "stride"):
            continue
        each = [
            integer.scale * one for one in (tensor.shape if integer.is_size else tensor.stride())
        ]
        if integer.axis is None:
            values[integer.name] = tuple(each)
        elif -tensor.ndim <= integer.axis < tensor.ndim:
            values[integer.name] = each[integer.axis]
    return values
