"""The values that only Triton takes."""

import copy
import enum
from collections.abc import Hashable
from typing import Any

import torch
import triton.language as tl
from triton.runtime.jit import JITCallable, TensorWrapper

from ..._arrays import libraries as _libraries
from ..._arrays.libraries.opaque import is_opaque, known_or_opaque
from ..._arrays.libraries.torch import device_number, dtype_of, is_traced
from ..._core import HOST, Other, View
from ..._guard.call import TensorDescriptor

SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_RAGGED_SIZE, _RAGGED_WRAP = 2**30, 2**34


def is_descriptor(value: Any) -> bool:
    """Triton and Gluon each have a class."""
    return hasattr(value, "block_shape") and isinstance(getattr(value, "base", None), torch.Tensor)


def _axes(view: View) -> list[tuple[int, int]]:
    return sorted(axis for axis in zip(view.shape, view.strides, strict=True) if axis[0] != 1)


def _ragged_axis(descriptor: Any) -> int | None:
    """The axis of a descriptor from triton.tools.ragged_tma. Such a descriptor has two more axes
    than its tensor, whose strides cancel by wrapping around."""
    shape, strides = list(descriptor.shape), descriptor.strides
    is_ragged = len(shape) == descriptor.base.ndim + 2 and strides[0] + strides[1] == _RAGGED_WRAP
    return shape[2:].index(_RAGGED_SIZE) if is_ragged and _RAGGED_SIZE in shape[2:] else None


def _is_pointer(value: Any) -> bool:
    """Triton takes any object with these two for a tensor."""
    return hasattr(value, "data_ptr") and hasattr(value, "dtype")


def _dtype_of_pointer(dtype: Any) -> str:
    name, itemsize = _libraries.dtype_name(dtype), getattr(dtype, "itemsize", None)
    return known_or_opaque(name, itemsize) if isinstance(itemsize, int) and itemsize else name


def _describe_pointer(value: Any) -> Any:
    if not all(hasattr(value, name) for name in ("shape", "stride", "device")):
        return Other.OPAQUE
    return View(
        value.data_ptr(),
        _dtype_of_pointer(value.dtype),
        value.shape,
        value.stride(),
        device_number(torch.device(value.device)),
    )


def _describe_descriptor(descriptor: Any) -> Any:
    base = describe(descriptor.base)
    if not isinstance(base, View):
        return base
    strides = tuple(map(int, descriptor.strides))
    if _ragged_axis(descriptor) is not None:
        return TensorDescriptor(base, strides[2:])
    own = base.as_strided(descriptor.shape, strides)
    is_its_transpose = _axes(own) == _axes(base) and own.shape != base.shape
    if not own.is_contiguous or base.is_contiguous or is_its_transpose:
        return TensorDescriptor(own, strides)
    # Row-major strides that were written by hand take the tensor to be contiguous. But if its
    # fastest axis is as long as their rows, they may be meant for its memory as it lies.
    may_follow_memory = base.strides[-1] != 1 and (own.shape[-1], 1) in _axes(base)
    return TensorDescriptor(base, Other.OPAQUE if may_follow_memory else None)


def describe(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Other.TRACED if is_traced(value) else _libraries.describe(value)
    if isinstance(value, tl.dtype | torch.dtype | enum.Enum):
        return Other.PLAIN
    if isinstance(value, SYMBOLS):
        return Other.TRACED
    if isinstance(value, TensorWrapper):
        return describe(value.base)
    if isinstance(value, tl.constexpr):
        inner = value.value
        return inner if isinstance(inner, int | float | str | tuple | None) else describe(inner)
    if is_descriptor(value):
        return _describe_descriptor(value)
    return _describe_pointer(value) if _is_pointer(value) else _libraries.describe(value)


def tensor_in(value: Any) -> Any:
    """The tensor of a descriptor or a wrapper, or else the value itself."""
    return value.base if isinstance(value, TensorWrapper) or is_descriptor(value) else value


def describe_metadata(value: Any) -> Any:
    """Enough to tell the roles of a call that is being traced."""
    if isinstance(tensor := tensor_in(value), torch.Tensor):
        return View(0, dtype_of(tensor), [1] * tensor.ndim, [1] * tensor.ndim, HOST)
    return 0 if isinstance(value, SYMBOLS) else describe(value)


def compiled_for(value: Any) -> Any:
    """What the compiler is told of a value, besides what describe() shows. It can be hashed."""
    if isinstance(value, torch.Tensor | TensorWrapper):
        return value.dtype  # A view does not tell opaque dtypes of one size apart.
    if is_descriptor(value):
        rest = (
            each for name, each in vars(value).items() if name not in ("base", "shape", "strides")
        )
        return type(value), value.base.dtype, repr(list(rest))
    if _is_pointer(value):
        return value.dtype, value.data_ptr() % 16 == 0
    if isinstance(value, JITCallable):
        return value.cache_key
    return (type(value), value) if isinstance(value, Hashable) else repr(value)


def _typed_like(new: Any, old: Any) -> Any:
    """The copy of a tensor or a pointer, with that one's own dtype if it is opaque."""
    if not isinstance(new, torch.Tensor) or not is_opaque(_dtype_of_pointer(old.dtype)):
        return new
    if not isinstance(old.dtype, torch.dtype):
        return TensorWrapper(new, old.dtype)
    return new.view(old.dtype).requires_grad_(getattr(old, "requires_grad", False))


def rebuild(old: Any, new: Any) -> Any:
    if isinstance(old, TensorWrapper):
        return TensorWrapper(_typed_like(new, old.base), old.dtype)
    if isinstance(old, tl.constexpr):
        return tl.constexpr(new)
    if not is_descriptor(old):
        return _typed_like(new, old)
    descriptor = copy.copy(old)
    if not isinstance(new.base, View):
        descriptor.base = _typed_like(new.base, old.base)
    if isinstance(new.strides, tuple):
        descriptor.strides = list(new.strides)
        if (axis := _ragged_axis(old)) is not None:
            descriptor.strides[:0] = [_RAGGED_WRAP - new.strides[axis], new.strides[axis]]
    return descriptor
