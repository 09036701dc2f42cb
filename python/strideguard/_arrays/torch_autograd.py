"""The copy and the reductions as PyTorch operators, for autograd and torch.compile."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _core
from .._errors import InvalidArgument
from . import eager
from .libraries import library_named


def _copy_now(x: torch.Tensor) -> torch.Tensor:
    if (copy := _core.torch_contiguous(x)) is None:
        copy = eager.copy_unless_contiguous(x)
    # An operator may not return its input, and a compiler may have changed that one's strides.
    return x.clone(memory_format=torch.contiguous_format) if copy is x else copy


_copy = torch.library.custom_op("strideguard::contiguous", _copy_now, mutates_args=())
_copy.register_fake(lambda x: x.new_empty(x.shape))
_copy.register_vmap(lambda _, batch_axes, x: (_copy(x.movedim(batch_axes[0], 0)), 0))


# Derivatives that are registered with an operator do not reach torch.func. A Function's do.
class _Copy(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor) -> Any:
        return _copy(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """There is nothing to save."""

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def contiguous(x: torch.Tensor) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        if not x.is_contiguous() or x.is_conj() or x.is_neg():
            return _Copy.apply(x)
        if not library_named("torch").is_recording():
            return x
    # A compiler can fuse these. The method contiguous() would leave nothing in a graph if this
    # tensor needs no copy, though the graph's next input may.
    return torch.ops.aten.contiguous.default(x.resolve_conj().resolve_neg())


def _reduce_now(
    tensors: list[torch.Tensor],
    axes: list[int] | None,
    method: str,
    dtype: str | None,
    with_bound: bool,
) -> list[torch.Tensor]:
    given = tuple(tensors), axes, method, dtype, True, with_bound
    return _core.torch_reduce(*given) or eager.reduce(*given)


def _reduced(axes: Sequence[int] | None, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    for axis in axes:
        if not -rank <= axis < rank:
            raise InvalidArgument(f"terms of rank {rank} have no axis {axis}")
    return [axis % rank for axis in axes]


def _reduce_metadata(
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


def _reduce_batch(
    _: Any,
    batch_axes: Sequence[Any],
    tensors: list[torch.Tensor],
    axes: list[int] | None,
    *options: Any,
) -> tuple[Any, int]:
    batches = [
        x.unsqueeze(0) if axis is None else x.movedim(axis, 0)
        for x, axis in zip(tensors, batch_axes[0], strict=True)
    ]
    rank = max(x.ndim for x in batches) - 1
    aligned = [x[(slice(None), *[None] * (rank + 1 - x.ndim))] for x in batches]
    return _reduce(aligned, [axis + 1 for axis in _reduced(axes, rank)], *options), 0


_reduce = torch.library.custom_op("strideguard::reduce", _reduce_now, mutates_args=())
_reduce.register_fake(_reduce_metadata)
_reduce.register_vmap(_reduce_batch)


def needed_for_gradients(tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """A sum needs only the shape of its input, which may then be changed or freed."""
    return [tensors[0].new_empty(()).expand(tensors[0].shape)] if len(tensors) == 1 else tensors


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
            results[index] = _differentiably(factors, repeated, "exact", str(x.dtype), False)[0]
        else:
            results[index] = factors[0] * factors[1] if len(factors) > 1 else factors[0]
        results[index] = results[index].reshape(x.shape)
    return results


class _Reduce(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(reduce: Callable[..., Any], *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(reduce(list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        ctx.save_for_backward(*needed_for_gradients(inputs[1:]))
        ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor) -> tuple[Any, ...]:
        return None, *gradients(ctx.saved_tensors, ctx.needs_input_grad[1:], given[0])


@torch.compiler.allow_in_graph  # Dynamo cannot trace a Function that gets one tensor twice.
def _differentiably(tensors: Sequence[torch.Tensor], *options: Any) -> Any:
    return _Reduce.apply(lambda tensors: _reduce(tensors, *options), *tensors)


def reduce(
    arrays: Sequence[Any],
    axes: Sequence[int] | None,
    method: str,
    dtype: str | None,
    keepdims: bool,
    with_bound: bool,
) -> list[Any]:
    results = _differentiably(list(arrays), axes, method, dtype, with_bound)
    if keepdims:
        return list(results)
    return [each.squeeze(_reduced(axes, each.ndim)) for each in results]
