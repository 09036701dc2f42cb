"""Copies, reductions and questions about arrays of any library."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast, overload

from .. import _core
from .._errors import InvalidArgument, require_name
from .._pytorch import is_compiling
from . import eager
from .libraries import describe, dtype_name, is_tensor, library_named, library_of
from .operands import untraced

Array = TypeVar("Array")
Axis: TypeAlias = int | Sequence[int] | None
Method: TypeAlias = Literal["exact", "kahan", "pairwise"]


class Bounded(NamedTuple):
    """|value - the true result| <= bound. The bound is float64."""

    value: Any
    bound: Any


def _needs_torch_operator(*arrays: Any) -> bool:
    """Whether PyTorch has to see the operation, to differentiate, record or transform it."""
    if not all(is_tensor(array) for array in arrays):
        return False
    return is_compiling() or library_named("torch").is_followed(arrays)


def overlaps(a: Any, b: Any) -> bool:
    """Whether two arrays share a byte. The two column halves of a matrix do not.

    The search is exact but capped, and one that runs out counts as an overlap.
    """
    return _core.overlaps(untraced(library_of(a)).view(a), untraced(library_of(b)).view(b))


def result_type(*operands: Any) -> str:
    """The name of the dtype that PyTorch gives to an operation on these arrays and numbers."""
    if (
        is_compiling()
    ):  # Other tracers may keep the answer, since it depends on no value or address.
        untraced(library_named("torch"))
    facts = [each if isinstance(each, int | float) else describe(each) for each in operands]
    if not facts or not all(isinstance(fact, int | float | _core.View) for fact in facts):
        raise TypeError("result_type() takes arrays, bools, integers and floats")
    dtype = _core.result_type(facts)
    if dtype is None:
        raise InvalidArgument("these dtypes have no common one")
    return dtype


def contiguous(x: Array) -> Array:
    """`x` itself if a kernel can read it flat, or else a row-major copy with no lazy bit."""
    if not is_compiling() and (done := _core.torch_contiguous(x)) is not None:
        return cast(Array, done)
    if _needs_torch_operator(x):
        from . import torch_autograd

        return cast(Array, torch_autograd.contiguous(x))
    return cast(Array, eager.copy_unless_contiguous(x))


def axes_of(axis: Axis) -> list[int] | None:
    if axis is None:
        return None
    if isinstance(axis, int):  # Asking about a Sequence is slow.
        return [operator.index(axis)]
    return [operator.index(each) for each in (axis if isinstance(axis, Sequence) else [axis])]


def _reducer_of(arrays: Sequence[Any]) -> Callable[..., list[Any]]:
    if _needs_torch_operator(*arrays):
        from . import torch_autograd

        return torch_autograd.reduce
    if any(_needs_torch_operator(array) for array in arrays):
        raise TypeError("a tensor that PyTorch must follow can only go with another tensor")
    return eager.reduce


def _name_the_misfit(axes: list[int] | None, method: str, dtype: str | None) -> None:
    """Finds the option that C++ could not take. A valid call does not pay for the search."""
    if any(not -(2**63) <= axis < 2**63 for axis in axes or ()):
        raise InvalidArgument("an axis does not fit in 64 bits") from None
    require_name("method", method)
    if dtype is not None:
        require_name("dtype", dtype)


def _reduce_any(
    arrays: tuple[Any, ...], axis: Axis, method: str, dtype: Any, keepdims: bool, with_bound: bool
) -> Any:
    name = None if dtype is None else dtype_name(dtype) or None
    axes = axes_of(axis)
    given = arrays, axes, method, name, bool(keepdims), bool(with_bound)
    try:
        results = None if is_compiling() else _core.torch_reduce(*given)
    except TypeError:
        _name_the_misfit(axes, method, name)
        raise
    if results is None:
        results = _reducer_of(arrays)(*given)
    return Bounded(*results) if with_bound else results[0]


@overload
def dot(
    x: Array,
    y: Any,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: Literal[False] = False,
) -> Array: ...
@overload
def dot(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: Literal[True],
) -> Bounded: ...
def dot(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: bool = False,
) -> Any:
    """sum(x * y), over all axes unless some are given. `x` and `y` broadcast as in NumPy.

    With the method "exact" it is the true value rounded once, whatever the layout and machine.
    The result is an array like `x`. Unless `dtype` is given, its dtype is torch.promote_types of
    the inputs'.
    """
    return _reduce_any((x, y), axis, method, dtype, keepdims, return_bound)


@overload
def sum(
    x: Array,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: Literal[False] = False,
) -> Array: ...
@overload
def sum(
    x: Any,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: Literal[True],
) -> Bounded: ...
def sum(
    x: Any,
    axis: Axis = None,
    *,
    method: Method = "exact",
    dtype: Any = None,
    keepdims: bool = False,
    return_bound: bool = False,
) -> Any:
    """As dot(), for the sum of one array."""
    return _reduce_any((x,), axis, method, dtype, keepdims, return_bound)
