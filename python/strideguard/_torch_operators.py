"""The copy and the reductions as PyTorch operators, for autograd and torch.compile."""

from collections.abc import Sequence
from typing import Any

import torch

from . import _core, _operations


def _require_no_tangent(*tensors: torch.Tensor) -> None:
    """An operator would drop it without a word."""
    if any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise NotImplementedError("strideguard has no forward-mode derivatives")


def _copy_now(x: torch.Tensor) -> torch.Tensor:
    copy = _operations.copy_unless_contiguous(x)
    # An operator may not return its input, and a compiler may have changed that one's strides.
    return x.clone(memory_format=torch.contiguous_format) if copy is x else copy


_copy = torch.library.custom_op("strideguard::contiguous", _copy_now, mutates_args=())
_copy.register_fake(lambda x: x.new_empty(x.shape))
_copy.register_autograd(lambda context, gradient: gradient)


def contiguous(x: torch.Tensor) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return x.contiguous()  # The compiler can fuse this, and applies lazy bits itself.
    if x.is_contiguous() and not x.is_conj() and not x.is_neg():
        return x
    _require_no_tangent(x)
    return _copy(x)


def _reduce_now(
    tensors: list[torch.Tensor],
    axes: list[int] | None,
    method: str,
    dtype: str | None,
    with_bound: bool,
) -> list[torch.Tensor]:
    return _operations.reduce(tensors, axes, method, dtype, True, with_bound)


def _reduced(axes: Sequence[int] | None, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    return [axis + rank if axis < 0 else axis for axis in axes]


def _reduce_on_paper(
    tensors: list[torch.Tensor],
    axes: list[int] | None,
    method: str,
    dtype: str | None,
    with_bound: bool,
) -> list[torch.Tensor]:
    x, y = tensors[0], tensors[-1]
    shape = list(torch.broadcast_shapes(x.shape, y.shape))
    for axis in _reduced(axes, len(shape)):
        shape[axis] = 1
    promoted = torch.promote_types(x.dtype, y.dtype)
    dtypes = [getattr(torch, _core.reducible(dtype or str(promoted))), torch.float64]
    return [x.new_empty(shape, dtype=each) for each in dtypes[: 1 + with_bound]]


def gradients(
    tensors: Sequence[torch.Tensor], wanted: Sequence[bool], gradient: torch.Tensor
) -> list[Any]:
    """Of a sum or a dot, given a gradient that broadcasts with the terms. Each is rounded once."""
    shape = torch.broadcast_shapes(*(each.shape for each in tensors))
    results: list[Any] = [None] * len(tensors)
    for index, x in enumerate(tensors):
        if not wanted[index]:
            continue
        factors = [gradient.expand(shape), *tensors[:index], *tensors[index + 1 :]]
        own = (1,) * (len(shape) - x.ndim) + tuple(x.shape)
        repeated = [axis for axis, size in enumerate(shape) if own[axis] != size]
        if repeated or any(each.dtype != x.dtype for each in factors):
            results[index] = _reduce(factors, repeated, "exact", str(x.dtype), False)[0]
        else:
            results[index] = factors[0] * factors[1] if len(factors) > 1 else factors[0]
        results[index] = results[index].reshape(x.shape)
    return results


def _save(ctx: Any, inputs: Sequence[Any], output: list[torch.Tensor]) -> None:
    ctx.save_for_backward(*inputs[0])
    ctx.wanted = [each.requires_grad for each in inputs[0]]
    ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, given: list[torch.Tensor]) -> tuple[Any, ...]:
    return gradients(ctx.saved_tensors, ctx.wanted, given[0]), None, None, None, None


_reduce = torch.library.custom_op("strideguard::reduce", _reduce_now, mutates_args=())
_reduce.register_fake(_reduce_on_paper)
_reduce.register_autograd(_backward, setup_context=_save)


def reduce(
    arrays: Sequence[Any],
    axes: Sequence[int] | None,
    method: str,
    dtype: str | None,
    keepdims: bool,
    with_bound: bool,
) -> list[Any]:
    if not torch.compiler.is_dynamo_compiling():
        _require_no_tangent(*arrays)
    results = _reduce(list(arrays), axes, method, dtype, with_bound)
    if keepdims:
        return list(results)
    return [each.squeeze(_reduced(axes, each.ndim)) for each in results]
