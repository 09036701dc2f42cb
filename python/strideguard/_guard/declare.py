"""What a kernel needs of one parameter. The keys are those of a contract file."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _core
from .._arrays.libraries import declared_dtype

Names: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class Declaration:
    """From in_(), out(), inout(), tensor(), scalar(), stride_of(), size_of() or count_of()."""

    parameter: _core.Parameter
    keys: Mapping[str, Any] | None = None  # As they were written in Python, if they were.
    role_is_open: bool = False  # The kernel itself is to tell whether it is written.
    every_axis: bool = False  # It stands for a tuple of strides or sizes.

    def unless_said(self, **defaults: Any) -> _core.Parameter:
        """The parameter, with other defaults. A contract file means the same everywhere."""
        if self.keys is None:
            return self.parameter
        return _parse({**defaults, **self.keys}, "the declaration")


def _plain(value: object) -> object:
    return operator.index(value) if hasattr(value, "__index__") else declared_dtype(value)


def _parse(keys: Mapping[str, Any], place: str) -> _core.Parameter:
    return _core.parse_parameter(json.dumps({**keys, "name": "?"}, default=_plain), place)


def _declare(function: str, role: str, keys: Mapping[str, Any], **marks: bool) -> Declaration:
    for taken in {"name", "role"} & keys.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {taken!r}")
    given = {"role": role, **keys}
    return Declaration(_parse(given, f"{function}()"), given, **marks)


def in_(**keys: Any) -> Declaration:
    """A tensor that is only read: in_(dtype="T", shape=("rows", "cols"), layout="rows")."""
    return _declare("in_", "in", keys)


def out(**keys: Any) -> Declaration:
    """A tensor that is written. With overwrites=True, a repair does not copy it in."""
    return _declare("out", "out", keys)


def inout(**keys: Any) -> Declaration:
    """A tensor that is read and written."""
    return _declare("inout", "inout", keys)


def tensor(**keys: Any) -> Declaration:
    """A tensor that counts as written unless the kernel's code proves that it is only read."""
    return _declare("tensor", "inout", keys, role_is_open=True)


def scalar(**keys: Any) -> Declaration:
    """A value that is no stride, so that no copy can make it stale."""
    return _declare("scalar", "scalar", keys)


def stride_of(of: Names, axis: int | None = None, **keys: Any) -> Declaration:
    """The stride of an axis of a tensor, or of several that share it. With no axis, x.stride()."""
    return _derived("stride", of, axis, keys)


def size_of(of: Names, axis: int | None = None, **keys: Any) -> Declaration:
    """The size of an axis of a tensor, or of several that share it. With no axis, x.shape."""
    return _derived("size", of, axis, keys)


def count_of(of: Names, axis: int | None = None, **keys: Any) -> Declaration:
    """The number of a tensor's elements, or the product of its sizes before an axis."""
    return _declare("count_of", "size", {"of": of, "axis": axis, "count": True, **keys})


def _derived(role: str, of: Names, axis: int | None, keys: Mapping[str, Any]) -> Declaration:
    return _declare(
        f"{role}_of", role, {"of": of, "axis": axis or 0, **keys}, every_axis=axis is None
    )


def promote(*operands: str) -> dict[str, list[str]]:
    """For `dtype`: what torch.result_type gives for these arguments."""
    return {"promote": list(operands)}
