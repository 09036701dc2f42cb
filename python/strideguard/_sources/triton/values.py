"""The values that only Triton takes."""

import copy
import enum
from collections.abc import Hashable
from typing import Any

import torch
import triton.language as tl
from triton.runtime.jit import JITCallable, TensorWrapper

from ..._arrays import libraries as _libraries
from ..._arrays.libraries.torch import is_traced
from ..._core import HOST, Other, View
from ..._guard.call import TensorDescriptor

SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_descriptor(value: Any) -> bool:
    """Triton and Gluon each have a class."""
    return hasattr(value, "block_shape") and isinstance(getattr(value, "base", None), torch.Tensor)


def _axes(view: View) -> list[tuple[int, int]]:
    return sorted(axis for axis in zip(view.shape, view.strides, strict=True) if axis[0] != 1)


def _describe_descriptor(descriptor: Any) -> Any:
    base = describe(descriptor.base)
    if not isinstance(base, View):
        return base
    strides = tuple(map(int, descriptor.strides))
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
    return _describe_descriptor(value) if is_descriptor(value) else _libraries.describe(value)


def tensor_in(value: Any) -> Any:
    """The tensor of a descriptor or a wrapper, or else the value itself."""
    return value.base if isinstance(value, TensorWrapper) or is_descriptor(value) else value


def describe_metadata(value: Any) -> Any:
    """Enough to tell the roles of a call that is being traced."""
    if isinstance(tensor := tensor_in(value), torch.Tensor):
        return View(0, str(tensor.dtype), [1] * tensor.ndim, [1] * tensor.ndim, HOST)
    return 0 if isinstance(value, SYMBOLS) else describe(value)


def compiled_for(value: Any) -> Any:
    """What the compiler is told of a value, besides what describe() shows. It can be hashed."""
    if isinstance(value, torch.Tensor):
        return None
    if isinstance(value, TensorWrapper):
        return value.dtype
    if is_descriptor(value):
        rest = (
            each for name, each in vars(value).items() if name not in ("base", "shape", "strides")
        )
        return type(value), repr(list(rest))
    if isinstance(value, JITCallable):
        return value.cache_key
    return (type(value), value) if isinstance(value, Hashable) else repr(value)


def rebuild(old: Any, new: Any) -> Any:
    if isinstance(old, TensorWrapper):
        return TensorWrapper(new, old.dtype)
    if isinstance(old, tl.constexpr):
        return tl.constexpr(new)
    if not is_descriptor(old):
        return new
    descriptor = copy.copy(old)
    if not isinstance(new.base, View):
        descriptor.base = new.base
    if isinstance(new.strides, tuple):
        descriptor.strides = list(new.strides)
    return descriptor
